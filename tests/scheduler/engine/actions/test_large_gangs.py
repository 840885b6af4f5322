"""Gangs of hundreds or thousands of pods. Work is counted in state changes, not in time."""

from random import Random

import pytest

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.engine.actions.oversized import FIRST_PODS
from scheduler.engine.actions.planning import node_search
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine import checker
from tests.scheduler.engine.test_properties import fresh_engine, ledger
from tests.scheduler.plugins.network_topology import fabric
from tests.scheduler.world import World, conf

TERM = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "big"}}}
ONE_A_NODE = {
    "labels": {"app": "big"},
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}},
}
BESIDE = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"spare": "yes"}}


def full_world(pods, per_node, actions=""):
    world = World(conf(actions=actions))
    world.nodes(pods // per_node, cpu=per_node)
    world.node("spare", labels={"spare": "yes"}, taints=["spare=yes:NoSchedule"])
    for index in range(pods):
        world.group(f"old-{index}")
        world.pod(f"old-{index}", group=f"old-{index}", cpu=1, nodeName=f"node-{index // per_node}")
    world.terminate_for = 100
    return world.run(1)


def work_of_each_step(pods, per_node, actions, options):
    world = full_world(pods, per_node, actions)
    moves, steps = [], []
    world.engine.cluster.trackers.append(lambda member, _: moves.append(member))
    world.after_step = lambda: steps.append(len(moves)) or moves.clear()
    world.job("big", pods, cpu=1, priority=9, **options)
    (reservation,) = world.run(35).engine.reservations.by_group.values()
    assert (len(reservation.plan.placements), len(reservation.plan.awaited)) == (pods, pods)
    return steps


@pytest.mark.parametrize("actions", ["", "preempt"], ids=["reserving", "evicting"])
@pytest.mark.parametrize(
    ("per_node", "options"), [(8, {}), (1, ONE_A_NODE)], ids=["plain", "apart"]
)
def test_planning_is_linear_and_spread_over_steps(per_node, options, actions, monkeypatch):
    monkeypatch.setattr(node_search.Slice.__init__, "__defaults__", (250,))
    small, large = (work_of_each_step(pods, per_node, actions, options) for pods in (200, 800))
    assert sum(large) < 5 * sum(small)
    assert max(large) < 1100 < sum(large) / 2


@pytest.mark.parametrize("actions", ["", "preempt"], ids=["reserving", "evicting"])
def test_a_small_job_starts_between_two_slices(actions):
    world = full_world(800, 8, actions)
    cluster, seen = world.engine.cluster, []

    def submit_once_planning_has_begun():
        if world.engine.parts.plans.unfinished and "small" not in world.jobs:
            world.later(0, lambda: world.job("small", cpu=1, **BESIDE))
        if "small" in world.jobs and cluster.groups["default/small"].live:
            seen.append(bool(world.engine.reservations.by_group))

    world.after_step = submit_once_planning_has_begun
    world.job("big", 800, cpu=1, priority=9)
    world.run(35)
    assert (seen[0], seen[-1]) == (False, True)


@pytest.mark.parametrize("seed", range(8))
def test_a_plan_is_true_of_a_cluster_that_changed_between_its_slices(seed, monkeypatch):
    """Every slice does one step, and other pods end and start all the while."""
    monkeypatch.setattr(node_search.Slice.__init__, "__defaults__", (0,))
    rng, evicting = Random(seed), seed % 2
    world = World(conf(actions="preempt" if evicting else ""))
    world.nodes(20, cpu=4, cards=2)
    pod = {"cpu": 1, "limits": vgpu(8192)} if seed % 4 > 1 else {"cpu": 1}
    for index in range(40):
        world.job(f"old-{index}", 2, minimum=rng.choice([1, 2]), **pod)
    world.run(1).job("big", 70, priority=9 * evicting, **pod)
    world.queue("other")

    def churn():
        if world.engine.parts.plans.unfinished and rng.random() < 0.05:
            name = rng.choice([name for name in world.jobs if name != "big"])
            world.later(0, lambda: world.finish(name))
            world.later(0, lambda: world.job(f"{name}-{len(world.jobs)}", **pod))
        checker.check_nothing_overcommitted(world)

    world.after_step = churn
    world.run(35)
    if reservation := world.engine.reservations.by_group.get(
        world.engine.cluster.groups["default/big"]
    ):
        for member in list(reservation.plan.awaited.values()):
            world.end(member.pod)
    assert len(world.jobs) > 41
    assert world.run(5).running()["big"] == 70
    world.after_step = lambda: None
    for name in list(world.jobs) * 3:
        world.finish(name)
        world.run(1)
    assert ledger(world.run(60).engine.cluster) == ledger(fresh_engine(world).cluster)


def test_one_large_gang_preempts_another_in_linear_time():
    def moves_for(pods):
        world, moves = World(conf(actions="preempt")), []
        world.nodes(pods // 8, cpu=8)
        world.job("low", pods, cpu=1)
        world.run(1).engine.cluster.trackers.append(lambda member, _: moves.append(member))
        world.job("high", pods // 2, cpu=1, priority=9)
        assert world.run(5).running() == {"high": pods // 2}
        return len(moves)

    assert moves_for(640) < 2.5 * moves_for(320)


def test_several_long_plans_of_one_group_come_to_an_end():
    world = World(conf(actions="reclaim"))
    world.nodes(150, cpu=2)
    world.queue("q", weight=100)
    for index in range(150):
        place = {"nodeName": f"node-{index}"}
        world.group(f"ours-{index}")
        world.pod(f"ours-{index}", group=f"ours-{index}", cpu=1, **place)
        world.pod(f"theirs-{index}", cpu="500m", schedulerName="theirs", **place)
    tasks = {"a": (1, {"cpu": "100m"}), "b": (100, {"cpu": "1600m", **ONE_A_NODE})}
    world.run(1).job("elastic", minimum=1, queue="q", tasks=tasks)
    world.run(1)
    plans = world.engine.parts.plans
    assert (plans.unfinished, world.evicted()) == ({}, [])
    assert 8 < plans.slices < 100


def test_a_large_gang_with_a_hard_topology_is_planned_within_one_domain():
    world = fabric.fabric({"a0": 30, "a1": 30}, conf(actions="preempt"), cpu=8)
    for index in range(60):
        world.job(f"old-{index}", 8, minimum=1, cpu=1)
    fabric.close_job(world.run(1), "big", 200, fabric.hard(1), priority=9)
    assert world.run(10).running()["big"] == 200
    assert len(fabric.leaves_of(world, "big")) == 1


def test_a_large_gang_that_services_keep_out_reserves_nothing():
    world = full_world(200, 8)
    world.node("node-0", cpu=8)
    world.end(world.get("old-0"))
    world.pod("service", cpu=1, nodeName="node-0", restartPolicy="Always")
    world.job("big", 200, cpu=1)
    assert world.run(60).wait("big").cause is Cause.CLUSTER_FULL
    assert not world.engine.reservations.by_group


def test_a_gang_far_larger_than_the_cluster_says_so_at_once_and_makes_few_pods():
    world = World()
    world.nodes(4, cpu=8)
    world.job("huge", 2560, cpu=1)
    world.job("small", cpu=1)
    wait = world.run().wait("huge")
    assert (wait.cause, wait.cause.needs_nodes) == (Cause.NEVER_FITS, True)
    assert world.running() == {"small": 1}
    world.run(3600).restart()
    assert len(world.run(60).pods("huge")) == FIRST_PODS


def test_many_such_gangs_make_pods_for_only_a_few():
    world = World()
    world.node(cpu=8)
    for index in range(10):
        world.job(f"huge-{index}", 200, cpu=1)
    assert len(world.run(60).pods()) == 4 * FIRST_PODS
    assert {world.wait(name).cause for name in world.jobs} == {Cause.NEVER_FITS}


def test_an_autoscaler_that_sees_only_unplaceable_pods_grows_the_cluster_to_the_whole_gang():
    world = World()
    world.nodes(2, cpu=100)
    world.job("big", 600, cpu=1)
    for _ in range(6):
        world.run(31)
        world.nodes(max(2, -(-len(world.pods("big")) // 100)), cpu=100)
    assert world.run(1).running() == {"big": 600}
    assert world.objects[POD_GROUPS]["default/big"].pod_limit is None


def test_pods_that_no_node_can_hold_stop_the_rest_from_being_made():
    world = World()
    world.nodes(200, cpu=8)
    world.group("big", 1000, minTaskMember={"": 1000}, minResources={"cpu": 1000})
    world.run().pod("big-0", group="big", cpu=1, nodeSelector={"pool": "absent"})
    assert world.run(2).wait("big").cause is Cause.NEVER_FITS
    assert world.objects[POD_GROUPS]["default/big"].pod_limit == FIRST_PODS
