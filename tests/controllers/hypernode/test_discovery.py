"""From a ConfigMap and node labels to HyperNodes."""

import pytest
import yaml

from controllers.hypernode.discovery import SOURCE, plan
from controllers.hypernode.settings import Settings, SettingsError, read_settings
from pyroclast.api.hypernode import HyperNode
from pyroclast.api.meta import parse
from tests.scheduler.plugins.network_topology.fabric import exact, hypernode

LAYOUTS = {"Main_Net": ["leaf", "spine"]}
NODES = {
    "n0": {"leaf": "l0", "spine": "s"},
    "n1": {"leaf": "l0", "spine": "s"},
    "n2": {"leaf": "l1", "spine": "s"},
    "no-spine": {"leaf": "l2"},
    "no-leaf": {"spine": "other"},
}


def text(*sources, **types):
    config = {name: [{"nodeLabel": key} for key in keys] for name, keys in types.items()}
    label = {"source": "label", "enabled": True, "config": {"networkTopologyTypes": config}}
    return yaml.safe_dump({"networkTopologyDiscovery": [label, *sources]})


def members(each):
    return [member.selector.exact_match.name for member in each.spec.members]


def by_value(stored):
    return {each.metadata.labels[each.spec.tier_name]: each for each in stored.values()}


def test_settings_list_tiers_from_the_lowest_and_drop_the_host():
    others = {"source": "ufm", "enabled": True, "interval": "1h"}, {"source": "roce"}
    found = read_settings(text(*others, net=["x.io/spine", "x.io/leaf", "host"]))
    assert found == Settings({"net": ["x.io/leaf", "x.io/spine"]}, ("ufm",))
    assert read_settings("") == Settings()


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("a: [", "line"),
        ("networkTopologyDiscovery: 3", "networkTopologyDiscovery"),
        (text(), "needs config.networkTopologyTypes"),
        (text(net=["host"]), "net: needs at least two"),
        (text(net=["a", "a", "host"]), "twice"),
        (text(net=["not a key", "host"]), "is not a label key"),
        (text(net=["a", "host"]).replace("nodeLabel", "nodelabel"), "nodelabel"),
        (text(**{"n" * 21: ["a", "host"]}), "1 to 20 characters"),
    ],
)
def test_a_bad_configuration_is_refused_with_its_cause(written, words):
    with pytest.raises(SettingsError, match=words):
        read_settings(written)


def test_each_label_value_becomes_a_hypernode_and_a_second_pass_writes_nothing():
    stored = plan(LAYOUTS, NODES, {})
    found = by_value(stored)
    assert {value: members(each) for value, each in found.items()} == {
        "l0": ["n0", "n1"],
        "l1": ["n2"],
        "l2": ["no-spine"],
        "s": sorted([found["l0"].key, found["l1"].key]),
    }
    assert found["s"].key.startswith("hypernode-main-net-tier2-")
    assert plan(LAYOUTS, dict(reversed(NODES.items())), {}) == stored
    assert plan(LAYOUTS, NODES, stored) == {}


def test_a_node_that_moves_changes_only_what_it_touches():
    stored = plan(LAYOUTS, NODES, {})
    old = by_value(stored)
    changes = plan(LAYOUTS, NODES | {"n2": NODES["n0"]}, stored)
    assert {name: each and members(each) for name, each in changes.items()} == {
        old["l0"].key: ["n0", "n1", "n2"],
        old["l1"].key: None,
        old["s"].key: [old["l0"].key],
    }


def test_what_volcano_discovered_keeps_its_name_and_loses_its_twin():
    labels = {SOURCE: "label", "leaf": "l0"}
    stored = {
        name: parse(hypernode(name, 1, exact("n0"), labels=labels), HyperNode)
        for name in ("hypernode-x-tier1-abcde", "hypernode-x-tier1-zzzzz")
    }
    changes = plan(LAYOUTS, NODES, stored)
    assert changes.pop("hypernode-x-tier1-zzzzz") is None
    assert by_value(changes)["l0"].key == "hypernode-x-tier1-abcde"
    assert "hypernode-x-tier1-abcde" in members(by_value(changes)["s"])


@pytest.mark.parametrize("labels", [{}, {SOURCE: "ufm", "leaf": "l0"}])
def test_other_hypernodes_are_left_alone_even_under_a_name_that_it_wants(labels):
    name = by_value(plan(LAYOUTS, NODES, {}))["l0"].key
    theirs = parse(hypernode(name, 1, exact("n9"), labels=labels), HyperNode)
    changes = plan(LAYOUTS, NODES, {name: theirs})
    assert name not in changes
    assert members(by_value(changes)["l0"]) == ["n0", "n1"]


def test_turning_discovery_off_deletes_nothing():
    assert plan({}, NODES, plan(LAYOUTS, NODES, {})) == {}
