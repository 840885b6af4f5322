from collections import Counter

import pytest

from pyroclast.api.core import NODES
from sandbox.nodes import builder
from scheduler.config.arguments import ConfigurationError
from scheduler.config.assembly import assemble
from scheduler.plugins import resource_strategy_fit, task_topology
from tests.e2e.harness.builders import vgpu
from tests.scheduler.plugins.placement.parts import (
    PREFERRED,
    label_in,
    near,
    nodes_of,
    resident,
    spread,
    term,
    told,
    zoned,
)
from tests.scheduler.world import World, conf

FPGA = "example.com/fpga"
WEB = {"app": "web"}
PREFERS_B = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": label_in("zone", "b")}]}}


def only(name, arguments=None):
    """A configuration in which this plugin alone scores nodes."""
    return conf({"name": name, "arguments": arguments or {}}, without=("nodeorder",))


def leaning(kind, app, key="zone"):
    return {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term(app, key)}]}}


@pytest.mark.parametrize(
    ("configuration", "expected"),
    [
        (conf(), "a0"),
        (only("nodeorder", {"leastrequested.weight": 0, "mostrequested.weight": 1}), "b1"),
        (only("binpack"), "b1"),
        (only("resource-strategy-fit"), "a0"),
        (only("resource-strategy-fit", {"resources": {"cpu": {"type": "MostAllocated"}}}), "b1"),
    ],
    ids=["default", "mostrequested", "binpack", "least allocated", "most allocated"],
)
def test_the_emptier_or_the_fuller_node(configuration, expected):
    world = zoned("a", "b", "c", configuration=configuration)
    resident(world, "half", "b1", cpu=16, memory="64Gi")
    resident(world, "quarter", "c2", cpu=8, memory="32Gi")
    world.job("j", cpu=1, memory="4Gi")
    assert nodes_of(world, "j") == [expected]


def test_balance_prefers_the_node_that_the_pod_evens_out():
    world = zoned("a", "b")
    resident(world, "computes", "a0", cpu=8)
    resident(world, "remembers", "b1", memory="32Gi")
    world.job("j", cpu=8)
    assert nodes_of(world, "j") == ["b1"]


def test_best_effort_pods_do_not_pile_up():
    world = zoned("a", "b")
    world.job("j", 4)
    assert nodes_of(world, "j") == ["a0", "a0", "b1", "b1"]


@pytest.mark.parametrize(
    "wants",
    [{"cpu": 1}, {"limits": vgpu(4096)}, {"limits": vgpu(16384, cards=2)}],
    ids=["cpu", "slice", "whole cards"],
)
class TestStatedPreferencesOutweighPacking:
    """Under the default configuration. Left alone, each pod would go to a0."""

    @pytest.fixture
    def world(self, wants):
        world = zoned("a", cards=4)
        if "limits" in wants:
            world.job("tenant", labels=WEB, **wants)
            world.run()
        world.node("b1", labels={"zone": "b"}, cards=8)
        return world

    def test_no_preference(self, world, wants):
        world.job("j", **wants)
        assert nodes_of(world, "j") == ["a0"]

    def test_node_affinity(self, world, wants):
        world.job("j", affinity=PREFERS_B, **wants)
        assert nodes_of(world, "j") == ["b1"]

    def test_prefer_no_schedule(self, world, wants):
        world.node("a0", cards=4, taints=["ageing:PreferNoSchedule"])
        world.job("j", **wants)
        assert nodes_of(world, "j") == ["b1"]

    def test_pod_affinity(self, world, wants):
        resident(world, "db", "b1", labels={"app": "db"})
        world.job("j", affinity=leaning("podAffinity", "db"), **wants)
        assert nodes_of(world, "j") == ["b1"]

    def test_spread(self, world, wants):
        resident(world, "db", "a0", labels={"app": "db"})
        world.job("j", topologySpreadConstraints=spread("db", when="ScheduleAnyway"), **wants)
        assert nodes_of(world, "j") == ["b1"]


def test_a_preference_gives_way_when_its_nodes_are_full():
    world = zoned("a", "b", cpu=2)
    world.job("j", 3, cpu=1, affinity=PREFERS_B)
    assert nodes_of(world, "j") == ["a0", "b1", "b1"]


def test_a_tolerated_soft_taint_costs_nothing():
    world = World()
    world.node("tainted", taints=["ageing:PreferNoSchedule"])
    world.node("small", cpu=2)
    world.job("j", cpu=1, tolerations=[{"key": "ageing", "operator": "Exists"}])
    assert nodes_of(world, "j") == ["tainted"]


@pytest.mark.parametrize(
    ("node", "affinity"),
    [
        ("a0", leaning("podAntiAffinity", "web")),
        ("b1", leaning("podAffinity", "web")),
        ("b1", near("web")),
    ],
    ids=["repels", "attracts", "requires"],
)
def test_a_placed_pods_terms_score_for_later_pods(node, affinity):
    world = zoned("a", "b")
    resident(world, "busy", "b1", cpu=16)
    resident(world, "opinionated", node, affinity=affinity)
    world.job("j", cpu=1, labels=WEB)
    assert nodes_of(world, "j") == ["b1"]


def test_a_node_that_has_the_image_is_preferred():
    world = zoned("a")
    node = builder.node("cached")
    node["status"]["images"] = [{"names": ["busybox:latest"], "sizeBytes": 2**30}]
    world.put(NODES, node)
    world.job("j", cpu=1)
    assert nodes_of(world, "j") == ["cached"]


def with_fpgas(configuration):
    """a0 has more of its CPU in use, and b1 more of its FPGAs."""
    world = zoned("a", "b", configuration=configuration, resources={FPGA: 4})
    resident(world, "computes", "a0", cpu=24)
    resident(world, "accelerates", "b1", limits={FPGA: 1})
    return world


@pytest.mark.parametrize(("weight", "expected"), [(1, "a0"), (5, "b1")])
def test_binpack_weighs_resources(weight, expected):
    arguments = {"binpack.resources": f"other, {FPGA}", f"binpack.resources.{FPGA}": weight}
    world = with_fpgas(only("binpack", arguments))
    world.job("j", cpu=1, limits={FPGA: 1})
    assert nodes_of(world, "j") == [expected]


@pytest.mark.parametrize(
    ("kind", "weights", "expected"),
    [
        ("", "", "b1"),
        ("LeastAllocated", f'{{"{FPGA}": 1}}', "a0"),
        ("LeastAllocated", "not json", "b1"),
        ("Sideways", f'{{"{FPGA}": 1}}', "b1"),
    ],
)
def test_the_longest_prefix_sets_the_strategy_unless_the_pod_does(kind, weights, expected):
    resources = {"example.*": {}, "example.com/*": {"type": "MostAllocated"}}
    world = with_fpgas(only("resource-strategy-fit", {"resources": resources}))
    own = {resource_strategy_fit.POD_STRATEGY: kind, resource_strategy_fit.POD_WEIGHTS: weights}
    world.job("j", limits={FPGA: 1}, annotations=own)
    assert nodes_of(world, "j") == [expected]


def test_sra_keeps_other_pods_off_nodes_with_scarce_resources():
    sra = {"enable": True, "resources": FPGA, "weight": 10}
    world = zoned(
        "a", configuration=only("resource-strategy-fit", {"sra": sra}), resources={FPGA: 1}
    )
    world.node("plain", cpu=2)
    world.job("j", cpu=1)
    assert nodes_of(world, "j") == ["plain"]


def test_proportional_keeps_cpu_for_idle_devices():
    kept = {"enable": True, "resources": FPGA, "resourceProportion": {f"{FPGA}.cpu": 4}}
    configuration = only("resource-strategy-fit", {"proportional": kept})
    world = zoned("a", configuration=configuration, cpu=10, resources={FPGA: 2})
    world.job("plain", 3, minimum=1, cpu=1)
    assert f"1 keeping CPUs for idle {FPGA}" in told(world, "plain")
    world.job("accelerated", cpu=1, limits={FPGA: 1})
    assert world.run().running() == {"plain": 3, "accelerated": 1}


def roles_by_node(annotations, **sizes):
    world = zoned("a", "b", "c", configuration=conf("task-topology"), cpu=8)
    tasks = {role: (count, {"cpu": 1}) for role, count in sizes.items()}
    world.job("j", tasks=tasks, group={"annotations": annotations})
    nodes = {}
    for pod, node in world.run().bound("j").items():
        nodes.setdefault(node, Counter())[pod.split("-")[1]] += 1
    return list(nodes.values())


def test_task_topology_gives_each_server_its_share_of_workers():
    wishes = {task_topology.AFFINITY: "ps,worker", task_topology.ANTI_AFFINITY: "ps"}
    assert roles_by_node(wishes, ps=2, worker=4) == [{"ps": 1, "worker": 2}] * 2


def test_task_topology_keeps_roles_together_and_apart():
    wishes = {task_topology.AFFINITY: "ps;worker", task_topology.ANTI_AFFINITY: "ps,worker"}
    assert sorted(roles_by_node(wishes, ps=3, worker=3), key=list) == [{"ps": 3}, {"worker": 3}]


def test_task_topology_is_only_a_preference():
    wishes = {task_topology.ANTI_AFFINITY: "worker;;no-such-role", task_topology.TASK_ORDER: ","}
    assert sorted(each["worker"] for each in roles_by_node(wishes, worker=5)) == [1, 2, 2]


def test_arguments_without_a_counterpart_are_accepted():
    predicates = {
        "predicate.CacheEnable": True,
        "predicate.GPUNumberEnable": True,
        "predicate.GPUSharingEnable": False,
        "volumebinding.shape": [{"utilization": 0, "score": 0}],
        "volumebinding.bindTimeoutSeconds": 600,
    }
    binpack = {"name": "binpack", "arguments": {f"binpack.resources.{FPGA}": 2}}
    first, second = assemble(
        conf({"name": "predicates", "arguments": predicates}, binpack)
    ).warnings
    assert "GPUNumberEnable: has no effect" in first
    assert "until binpack.resources lists that resource" in second


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("predicates", {"predicate.NodePortEnable": False}, "did you mean predicate.NodePortsEn"),
        ("nodeorder", {"nodeaffinity.weight": -1}, "nodeaffinity.weight: must be between"),
        ("binpack", {"binpack.cpu": "lots"}, "binpack.cpu"),
        ("resource-strategy-fit", {"resources": {"cpu": {"type": "Most"}}}, "'Most'"),
        ("resource-strategy-fit", {"resources": {"*/gpu": {}}}, "may only follow a prefix"),
        ("resource-strategy-fit", {"sra": {"enabled": True}}, "unknown field `enabled`"),
    ],
)
def test_a_mistaken_argument_is_refused(name, arguments, cause):
    with pytest.raises(ConfigurationError, match=cause):
        assemble(only(name, arguments))
