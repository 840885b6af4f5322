"""Which nodes a HyperNode counts."""

import pytest

from pyroclast.api.hypernode import HyperNode
from pyroclast.api.membership import Membership
from pyroclast.api.meta import parse
from tests.scheduler.plugins.network_topology.fabric import exact, hypernode, labelled, pattern


def extents(*bodies, nodes_first=True):
    membership = Membership()
    nodes = [(membership.set_node, f"n{i}", {"rack": str(i // 2)}) for i in range(4)]
    others = [
        (membership.set_hypernode, b["metadata"]["name"], parse(b, HyperNode)) for b in bodies
    ]
    for tell, name, value in [*nodes, *others] if nodes_first else [*others, *nodes]:
        tell(name, value)
    return membership.extents()


@pytest.mark.parametrize("nodes_first", [True, False])
def test_each_kind_of_selector_finds_nodes_and_hypernodes_and_counts_them_once(nodes_first):
    found = extents(
        hypernode("top", 3, pattern(".", "HyperNode"), exact("n0")),
        hypernode("middle", 2, labelled({"fast": "yes"}, "HyperNode"), exact("gone", "HyperNode")),
        hypernode("by-name", 1, exact("n0"), exact("absent")),
        hypernode("by-pattern", 1, pattern("[01]$"), labels={"fast": "yes"}),
        hypernode("by-label", 1, labelled({"rack": "1"})),
        nodes_first=nodes_first,
    )
    assert {name: (sorted(nodes), problems) for name, (nodes, problems) in found.items()} == {
        "by-name": (["n0"], ()),
        "by-pattern": (["n0", "n1"], ()),
        "by-label": (["n2", "n3"], ()),
        "middle": (["n0", "n1"], ()),
        "top": (["n0", "n1", "n2", "n3"], ()),
    }


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ([pattern("(")], "members[1].selector is not a usable RE2 pattern"),
        ([pattern("x")] * 101, "beyond the limit of 100 patterns"),
        ([{"type": "Node"}], "members[1].selector is empty"),
        ([exact("h", "HyperNode")], "h is not of a lower tier"),
        ([exact("above", "HyperNode")], "above is not of a lower tier"),
    ],
)
def test_a_bad_member_is_reported_and_the_rest_count(bad, words):
    above = hypernode("above", 2, exact("h", "HyperNode"), exact("n3"))
    found = extents(hypernode("h", 1, exact("n0"), *bad), above)
    assert (found["h"].nodes, found["above"].nodes) == ({"n0"}, {"n0", "n3"})
    assert words in found["h"].problems[0]
