"""What the comparison with kube-scheduler cannot show: gangs, change over time, and reasons."""

from collections import Counter

import pytest
from msgspec.structs import replace

from pyroclast.api.core import NAMESPACES, NODES
from pyroclast.api.pod import PODS
from tests.scheduler.plugins.placement.parts import (
    apart_from,
    near,
    nodes_of,
    resident,
    spread,
    told,
    zoned,
)
from tests.scheduler.world import conf

LISTENS = [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]
WEB = {"app": "web"}


def test_a_gang_with_a_host_port_waits_for_a_node_each():
    world = zoned("a", "a")
    resident(world, "old", "a0", containers=LISTENS)
    world.job("j", 2, containers=LISTENS)
    assert "2 with host port 80/TCP in use" in told(world, "j")
    assert world.bound("j") == {}
    world.end(world.get("old"))
    assert nodes_of(world, "j") == ["a0", "a1"]


def test_a_gang_that_avoids_itself_starts_whole_or_leaves_no_trace():
    world = zoned("a", "a", "b")
    world.job("three", 3, labels=WEB, affinity=apart_from("web", "zone"))
    assert "near a pod that its anti-affinity forbids" in told(world, "three")
    world.job("two", 2, labels=WEB, affinity=apart_from("web", "zone"))
    assert [name[0] for name in nodes_of(world, "two")] == ["a", "b"]
    assert world.bound("three") == {}


def test_a_placed_pods_anti_affinity_holds_until_it_is_gone():
    world = zoned("a")
    world.terminate_for = 30
    resident(world, "loner", "a0", affinity=apart_from("web"))
    world.job("web", labels=WEB)
    world.job("other")
    world.delete("loner")
    assert "1 near a pod whose anti-affinity forbids it" in told(world, "web")
    assert world.running() == {"other": 1}
    assert nodes_of(world.run(30), "web") == ["a0"]


def test_a_pod_starts_when_the_one_that_it_needs_arrives():
    world = zoned("a", "b")
    world.job("j", affinity=near("web"))
    assert "2 not near a pod that its affinity requires" in told(world, "j")
    resident(world, "web", "b1", labels=WEB)
    assert nodes_of(world, "j") == ["b1"]


def test_relabelling_a_pod_changes_what_it_keeps_away():
    world = zoned("a")
    pod = resident(world, "web", "a0", labels=WEB)
    world.job("j", affinity=apart_from("web"))
    assert nodes_of(world, "j") == []
    world.put(PODS, replace(pod, metadata=replace(pod.metadata, labels={})))
    assert nodes_of(world, "j") == ["a0"]


def test_relabelling_a_namespace_changes_what_a_term_selects():
    world = zoned("a")
    world.put(NAMESPACES, {"metadata": {"name": "default"}})
    resident(world, "web", "a0", labels=WEB)
    world.job("j", affinity=near("web", namespaceSelector={"matchLabels": {"team": "red"}}))
    assert nodes_of(world, "j") == []
    world.put(NAMESPACES, {"metadata": {"name": "default", "labels": {"team": "red"}}})
    assert nodes_of(world, "j") == ["a0"]


def test_counts_follow_nodes_that_come_go_and_move():
    world = zoned("a", "a")
    resident(world, "web", "a0", labels=WEB)
    world.job("j", affinity=apart_from("web", "zone"))
    for index in range(100):
        world.node(f"brief-{index}", labels={"zone": f"z{index}"}, taints=["busy"])
        world.run()
        if index > 12:
            world.remove(NODES, f"brief-{index}")
    assert nodes_of(world, "j") == []
    world.node("a0", labels={"zone": "b"})
    assert nodes_of(world, "j") == ["a1"]


def test_a_chain_of_affinities_in_one_gang_starts_in_any_order():
    world = zoned("a", "b")
    tasks = {
        "a": (1, {"affinity": near("b")}),
        "b": (1, {"labels": {"app": "b"}, "affinity": near("c")}),
        "c": (1, {"labels": {"app": "c"}}),
    }
    world.job("j", tasks=tasks)
    assert nodes_of(world, "j") == ["a0"] * 3


def test_a_gang_that_must_share_a_zone_finds_the_one_that_holds_it():
    world = zoned(*"a" * 7, cpu=7)
    for index in range(8):
        world.node(f"b{index}", labels={"zone": "b"}, cpu=4)
    world.job("j", 8, cpu=4, labels=WEB, affinity=near("web", "zone"))
    assert nodes_of(world, "j") == [f"b{index}" for index in range(8)]


def test_a_gang_is_spread_evenly():
    world = zoned("a", "a", "a", "b", "c")
    world.job("j", 9, cpu=1, labels=WEB, topologySpreadConstraints=spread("web"))
    assert Counter(name[0] for name in nodes_of(world, "j")) == {"a": 3, "b": 3, "c": 3}


def test_a_terminating_pod_stops_counting_towards_the_spread_at_once():
    world = zoned("a")
    world.node("b1", labels={"zone": "b"}, taints=["busy"])
    world.terminate_for = 600
    resident(world, "old", "a0", labels=WEB)
    world.job("j", labels=WEB, topologySpreadConstraints=spread("web"))
    assert "1 where it would skew the spread over zone" in told(world, "j")
    world.delete("old")
    assert nodes_of(world, "j") == ["a0"]


@pytest.mark.parametrize(
    ("victim", "urgent"),
    [
        ({"containers": LISTENS}, {"containers": LISTENS}),
        ({"labels": WEB}, {"affinity": apart_from("web")}),
        ({"affinity": apart_from("web")}, {"labels": WEB}),
    ],
    ids=["host port", "its anti-affinity", "the victim's anti-affinity"],
)
def test_preemption_takes_just_the_pod_in_the_way(victim, urgent):
    world = zoned("a", configuration=conf(actions="preempt"))
    world.job("bystander")
    world.job("victim", **victim)
    world.run().job("urgent", priority=10, **urgent)
    assert nodes_of(world.run(30), "urgent") == ["a0"]
    assert world.evicted() == ["victim-0"]


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        ("NodePorts", {"containers": LISTENS}),
        ("PodAffinity", {"affinity": apart_from("web")}),
        ("PodTopologySpread", {"topologySpreadConstraints": spread("web", "rack")}),
        ("NodeAffinity", {"nodeSelector": {"zone": "b"}}),
    ],
)
@pytest.mark.parametrize("enabled", [True, False])
def test_a_rule_can_be_switched_off(rule, options, enabled):
    entry = {"name": "predicates", "arguments": {f"predicate.{rule}Enable": enabled}}
    world = zoned("a", configuration=conf(entry))
    resident(world, "web", "a0", labels=WEB, containers=LISTENS)
    world.job("j", **options)
    assert nodes_of(world, "j") == ([] if enabled else ["a0"])


def test_a_gated_pod_waits_until_its_gate_is_lifted():
    world = zoned("a")
    world.group("j")
    pod = world.pod("p", group="j", schedulingGates=[{"name": "example.com/hold"}])
    assert "scheduling gates" in told(world.run(15), "j")
    world.put(PODS, replace(pod, spec=replace(pod.spec, scheduling_gates=[])))
    assert nodes_of(world, "j") == ["a0"]


def test_best_effort_pods_need_only_a_pod_slot():
    world = zoned("a", cpu=1, pods=3)
    resident(world, "hog", "a0", cpu=1)
    world.job("j", 3, minimum=1)
    assert nodes_of(world, "j") == ["a0", "a0"]
