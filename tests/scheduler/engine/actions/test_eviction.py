"""Preemption and reclaim. Every scenario runs five more rounds, to show that evictions stop."""

import pytest
from msgspec.structs import replace

from pyroclast.api.core import NODES
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from sandbox.nodes import builder
from scheduler.engine.decisions import Evict
from scheduler.plugins.pdb import BUDGETS
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World, conf

ONE_UNIT = {
    "cpu": ({"cpu": 4}, {"cpu": 1}),
    "gpu": ({"resources": {"nvidia.com/gpu": 4}}, {"limits": {"nvidia.com/gpu": 1}}),
    "slice": ({"cards": 2}, {"limits": vgpu(8192)}),
}


def settled(world):
    """What runs, once it is shown to last through rounds that each try everything again."""
    before = world.run(10).running(), world.evicted()
    for _ in range(5):
        world.queue("bystander", weight=int(world.now) % 1000 + 1)
        assert (world.run(60).running(), world.evicted()) == before
    return before[0]


def preempting(**node):
    world = World(conf(actions="preempt"))
    world.node(**node)
    return world


def reclaiming(*plugins, nodes=1, without=(), **node):
    world = World(conf(*plugins, actions="reclaim", without=without))
    world.nodes(nodes, **node)
    world.queue("a")
    world.queue("b")
    return world


def test_the_default_evicts_nothing():
    world = World()
    world.node(cpu=1)
    world.job("low", cpu=1)
    world.run().job("high", cpu=1, priority=9)
    assert settled(world) == {"low": 1}


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
@pytest.mark.parametrize("unit", ONE_UNIT)
def test_the_lowest_priorities_go_and_no_more_than_needed(unit, action):
    node, pod = ONE_UNIT[unit]
    world = World(conf(actions=action))
    world.node(**node)
    for priority in (3, 1, 4, 2):
        world.job(f"p{priority}", priority=priority, **pod)
    world.run().job("high", 2, priority=9, **pod)
    assert settled(world) == {"p3": 1, "p4": 1, "high": 2}
    assert world.evicted() == ["p1-0", "p2-0"]
    assert {(e.action, e.beneficiary) for e in world.decided(Evict)} == {
        ("preempt", "default/high")
    }


@pytest.mark.parametrize("action", ["reclaim", "gangreclaim"])
@pytest.mark.parametrize("unit", ONE_UNIT)
def test_a_queue_takes_back_its_share_and_no_more(unit, action):
    node, pod = ONE_UNIT[unit]
    world = World(conf(actions=action))
    world.node(**node)
    for name in "ab":
        world.queue(name)
        world.job(name, 4, minimum=1, queue=name, **pod)
        world.run(1)
    assert settled(world) == {"a": 2, "b": 2}
    assert len(world.evicted()) == 2


def test_nothing_is_evicted_unless_the_whole_gang_will_then_fit():
    world = preempting(cpu=4)
    world.job("low", 2, cpu=1)
    world.job("peer", 2, cpu=1, priority=9)
    world.run().job("high", 3, cpu=1, priority=9)
    assert (settled(world), world.evicted()) == ({"low": 2, "peer": 2}, [])


def test_elastic_members_go_before_whole_gangs():
    world = preempting(cpu=4)
    world.job("gang", 2, cpu=1, priority=1)
    world.job("elastic", 2, minimum=1, cpu=1, priority=2)
    world.run().job("high", cpu=1, priority=9)
    assert settled(world) == {"gang": 2, "elastic": 1, "high": 1}


def test_a_gang_at_its_minimum_goes_whole_across_nodes():
    world = World(conf(actions="preempt"))
    world.nodes(3, cpu=1)
    world.job("gang", 3, cpu=1)
    world.run().job("high", cpu=1, priority=9)
    assert settled(world) == {"high": 1}


def test_whole_gangs_stay_when_the_configuration_says_so():
    world = World(conf(actions="preempt", allowWholeBundle=False))
    world.node(cpu=2)
    world.job("gang", 2, cpu=1)
    world.run().job("high", cpu=1, priority=9)
    assert settled(world) == {"gang": 2}


def test_one_large_victim_is_better_than_several_small_ones():
    world = World(conf(actions="preempt"))
    world.node(cards=2)
    world.job("large", limits=vgpu())
    for index in range(4):
        world.job(f"small-{index}", limits=vgpu(4096))
    world.run().job("high", limits=vgpu(), priority=9)
    settled(world)
    assert world.evicted() == ["large-0"]


def test_freed_resources_are_reserved_for_their_beneficiary_even_across_a_restart():
    world = World(conf(actions="preempt"))
    world.node(cpu=2)
    world.terminate_for = 5
    world.queue("other", priority=5)
    world.job("low-a", cpu=1)
    world.job("low-b", cpu=1)
    world.run().job("high", 2, cpu=1, priority=9)
    assert world.run(2).wait("high").cause is Cause.EVICTING
    assert set(world.engine.status("default/high").nominated.values()) == {"node-0"}
    world.job("thief", cpu=1, queue="other")
    world.end(world.get("low-a-0"), "Failed")
    world.restart()
    assert (settled(world), len(world.evicted())) == ({"high": 2}, 2)


@pytest.mark.parametrize(
    ("victim", "evictor"),
    [
        ({"annotations": {"volcano.sh/preemptable": "false"}}, {}),
        ({"group": {"annotations": {"volcano.sh/preemptable": "false"}}}, {}),
        ({"priorityClassName": "system-node-critical"}, {}),
        ({"labels": {"volcano.sh/cooldown-time": "1h"}}, {}),
        ({}, {"preemptionPolicy": "Never"}),
    ],
)
def test_what_forbids_an_eviction(victim, evictor):
    world = preempting(cpu=1)
    world.job("low", cpu=1, **victim)
    world.run().job("high", cpu=1, priority=9, **evictor)
    assert settled(world) == {"low": 1}


def test_a_cooldown_ends():
    world = preempting(cpu=1)
    world.job("low", cpu=1, annotations={"volcano.sh/cooldown-time": "20s"})
    world.run().job("high", cpu=1, priority=9)
    assert world.run(19).evicted() == []
    assert settled(world) == {"high": 1}


@pytest.mark.parametrize(("allowed", "running"), [(1, {"low": 3, "first": 1}), (0, {"low": 4})])
def test_a_disruption_budget_bounds_evictions_before_its_status_catches_up(allowed, running):
    world = preempting(cpu=4)
    world.job("low", 4, minimum=1, cpu=1, labels={"app": "low"})
    status = {"currentHealthy": 4, "disruptionsAllowed": allowed}
    spec = {"selector": {"matchLabels": {"app": "low"}}}
    world.run().put(BUDGETS, {"metadata": {"name": "b"}, "spec": spec, "status": status})
    world.job("first", cpu=1, priority=9)
    world.job("second", cpu=1, priority=9)
    assert settled(world) == running


def test_a_guarantee_is_never_reclaimed():
    world = reclaiming("capacity", without=["proportion"], cpu=4)
    world.queue("a", deserved={"cpu": 2}, guarantee={"resource": {"cpu": 2}})
    world.queue("b", deserved={"cpu": 2})
    world.job("a", 3, cpu=1, queue="a")
    world.run().job("b", 2, cpu=1, queue="b")
    assert settled(world) == {"a": 3}


def test_an_unreclaimable_queue_keeps_what_it_borrowed():
    world = reclaiming(cpu=4)
    world.queue("a", reclaimable=False)
    world.job("a", 4, minimum=1, cpu=1, queue="a")
    world.run().job("b", cpu=1, queue="b")
    assert settled(world) == {"a": 4}


def test_a_gang_larger_than_its_share_reclaims_nothing():
    world = reclaiming(cpu=4)
    world.job("a", 3, cpu=1, queue="a")
    world.run().job("b", 3, cpu=1, queue="b")
    assert (settled(world), world.evicted()) == ({"a": 3}, [])


def test_q3_preemption_frees_quota_under_the_queues_cap():
    world = preempting(resources={"nvidia.com/gpu": 8})
    world.queue("q", capability={"nvidia.com/gpu": 3})
    peak = []
    world.after_step = lambda: peak.append(
        world.engine.cluster.queues.named("q").charged.get("nvidia.com/gpu", 0)
    )
    world.job("low", queue="q", limits={"nvidia.com/gpu": 2})
    world.run().job("high", queue="q", priority=9, limits={"nvidia.com/gpu": 2})
    assert (settled(world), max(peak)) == ({"high": 1}, 2)


def test_a_gang_preempts_a_gang_for_quota():
    world = preempting(cpu=8)
    world.queue("q", capability={"cpu": 2})
    world.job("low", 2, cpu=1, queue="q")
    world.run().job("high", 2, cpu=1, queue="q", priority=9)
    assert settled(world) == {"high": 2}


def test_q4_one_eviction_evens_out_two_queues():
    world = reclaiming(cpu=20, memory="80G")
    world.job("a", 4, minimum=1, cpu=4, memory="1G", queue="a")
    world.run().job("b", 2, minimum=1, cpu=4, memory="1G", queue="b")
    assert (settled(world), len(world.evicted())) == ({"a": 3, "b": 2}, 1)


def test_q5_a_gang_is_admitted_into_a_full_cluster_and_reclaims():
    world = reclaiming(nodes=2, cpu=4)
    world.job("a", 7, minimum=1, cpu=1, queue="a")
    world.run().job("b", 3, cpu=1, queue="b")
    assert (settled(world), len(world.evicted())) == ({"a": 5, "b": 3}, 2)


def test_q7_equal_priorities_never_evict_each_other():
    world = preempting(cpu=12)
    for index in range(24):
        world.job(f"j{index}", cpu=1)
    assert (len(settled(world)), world.evicted()) == (12, [])


@pytest.mark.parametrize("unit", ONE_UNIT)
def test_preemption_stops_at_the_preemptors_minimum(unit):
    node, pod = ONE_UNIT[unit]
    world = preempting(**node)
    world.job("low", 4, minimum=1, **pod)
    world.run().job("high", 4, minimum=2, priority=9, **pod)
    assert (settled(world), len(world.evicted())) == ({"low": 2, "high": 2}, 2)


def test_without_gangs_every_pod_preempts():
    world = World(conf(actions="preempt", without=["gang"]))
    world.node(cpu=4)
    world.job("low", 4, cpu=1)
    world.run().job("high", 3, priority=9, cpu=1)
    assert settled(world) == {"low": 1, "high": 3}


@pytest.mark.parametrize("capability", [{}, {"cpu": 10}], ids=["full node", "full queue"])
def test_pods_above_a_minimum_yield_to_the_minimum_of_an_equal(capability):
    world = preempting(cpu=20 if capability else 10)
    world.queue("default", capability=capability)
    world.job("elastic", 10, minimum=5, cpu=1)
    world.run().job("one", cpu=1)
    assert settled(world) == {"elastic": 9, "one": 1}
    world.job("second", 10, minimum=4, cpu=1)
    world.run(10).job("too-late", cpu=1)
    assert (settled(world), len(world.evicted())) == ({"elastic": 5, "one": 1, "second": 4}, 5)


@pytest.mark.parametrize(
    "options",
    [{"priority": 9}, {"group": {"minResources": {"cpu": 4}}}],
    ids=["of a higher priority", "within minResources"],
)
def test_extra_pods_that_do_not_yield(options):
    world = preempting(cpu=4)
    world.job("elastic", 4, minimum=1, cpu=1, **options)
    world.run().job("one", cpu=1)
    assert settled(world) == {"elastic": 4}


def others_pods(world):
    world.nodes(4, cpu=8)
    for index in range(4):
        world.pod(f"theirs-{index}", cpu=7, nodeName=f"node-{index}", schedulerName="theirs")


def tainted_node(world):
    world.nodes(4, cpu=1)
    world.node("control-plane", taints=["control=yes:NoSchedule"])


@pytest.mark.parametrize("narrow", [others_pods, tainted_node])
def test_shares_divide_what_our_pods_can_use(narrow):
    world = reclaiming(nodes=0)
    narrow(world)
    world.queue("c")
    for name in "ab":
        world.job(name, 2, minimum=1, cpu=1, queue=name)
    world.run().job("c", cpu=1, queue="c")
    assert (settled(world)["c"], len(world.evicted())) == (1, 1)


def pull_image(world):
    body = builder.node("node-0", cpu=2)
    body["status"]["images"] = [{"names": ["big"], "sizeBytes": 10**9}]
    world.put(NODES, body)


def annotate_group(world):
    group = world.objects[POD_GROUPS]["default/high"]
    metadata = replace(group.metadata, annotations=group.metadata.annotations | {"note": "x"})
    world.put(POD_GROUPS, replace(group, metadata=metadata))


@pytest.mark.parametrize(
    "change",
    [
        pull_image,
        annotate_group,
        lambda world: world.node(cpu=2, labels={"new": "label"}),
        lambda world: world.node(cpu=2, cards=1),
        lambda world: world.node(cpu=2, pods=100),
    ],
    ids=["an image", "an annotation", "a label", "a new card", "a smaller node that is enough"],
)
def test_a_reservation_that_still_fits_outlasts_a_change(change):
    world = preempting(cpu=2)
    world.queue("other", priority=5)
    world.terminate_for = 30
    world.job("low-a", cpu=1)
    world.job("low-b", cpu=1)
    world.run().job("high", 2, cpu=1, priority=9)
    world.run(1).end(world.get("low-a-0"), "Failed")
    world.job("thief", cpu=1, queue="other")
    change(world.run(1))
    assert (world.run(29).running(), len(world.evicted())) == ({"high": 2}, 2)


@pytest.mark.parametrize("node", [{"taints": ["broken=yes:NoSchedule"]}, {"unhealthy": [0]}])
def test_a_reservation_that_no_longer_fits_is_made_elsewhere(node):
    world = World(conf(actions="preempt"))
    world.nodes(2, cards=1)
    world.terminate_for = 30
    for name in ("low-a", "low-b"):
        world.job(name, limits=vgpu())
    world.run().job("high", limits=vgpu(), priority=9)
    (first,) = world.run(1).engine.status("default/high").nominated.values()
    world.node(first, cards=1, **node)
    assert world.run(31).bound("high")["high-0"] != first


def test_a_victim_that_cannot_be_deleted_is_replaced_by_another():
    world = preempting(cpu=2)
    world.unwritable = {"lowest-0"}
    world.job("lowest", cpu=1, priority=1)
    world.job("low", cpu=1, priority=2)
    world.run().job("high", cpu=1, priority=9)
    assert (world.run(12).running(), world.evicted()) == (
        {"lowest": 1, "high": 1},
        ["low-0", "lowest-0"],
    )
