"""Evictions that lose little: who is chosen, when, and who is kept from starting meanwhile."""

import pytest

from pyroclast.api import names
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.scheduler_state import VICTIMS
from pyroclast.api.waits import Cause
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import conf

MINUTE, HOUR = 60, 3600
HIGH = 9


def cluster(*nodes, actions="preempt", **settings):
    """Each node is its number of CPUs."""
    world = CheckedWorld(conf(actions=actions, **settings))
    for index, cpu in enumerate(nodes):
        world.node(f"node-{index}", cpu=cpu)
    return world


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": f"node-{node}"}}


def evict_once(world, **where):
    """A short urgent job comes and goes, and its victim starts again."""
    world.job(f"passing-{world.elapsed:.0f}", cpu=1, priority=HIGH, runs_for=5, **where)
    return world.run(10)


def old_job_beside_a_peer(hours=3, cpu=1, old=None, **settings):
    """`old` has run for so long on node 0. Node 1 has a job that cannot be evicted."""
    world = cluster(cpu, cpu, **settings)
    world.job("old", cpu=1, **on(0), **(old or {}))
    world.job("peer", cpu=cpu, priority=HIGH, **on(1))
    return world.run().run(hours * HOUR)


def test_the_victim_is_the_one_with_the_least_work_done_and_not_the_youngest():
    world = cluster(1, 8)
    world.job("small", cpu=1, **on(0))
    world.run(20 * MINUTE).job("large", cpu=8)
    world.run(10 * MINUTE).job("high", cpu=1, priority=HIGH)
    assert world.run(5).evicted() == ["small-0"]


def test_several_young_victims_go_before_one_old_one():
    world = cluster(2, 2)
    world.job("old", cpu=2)
    world.run(50 * MINUTE).job("young", 2, cpu=1)
    world.run(5 * MINUTE).job("high", cpu=2, priority=HIGH)
    assert world.run(5).evicted() == ["young-0", "young-1"]


def test_the_lowest_priority_goes_first_even_if_it_has_done_more():
    world = cluster(2)
    world.job("lowest", cpu=1, priority=1)
    world.run(50 * MINUTE).job("low", cpu=1, priority=2)
    world.run(MINUTE).job("high", cpu=1, priority=HIGH)
    assert world.run(5).evicted() == ["lowest-0"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_that_was_evicted_is_spared_the_next_time(restart):
    world = cluster(2)
    world.job("first", cpu=1)
    world.run(5 * MINUTE).job("second", cpu=1)
    assert evict_once(world.run(1)).evicted() == ["second-0"]
    if restart:
        world.restart()
    assert evict_once(world).evicted() == ["first-0", "second-0"]


def test_counts_are_stored_only_for_gangs_that_were_evicted_whole_and_still_exist():
    world = cluster(3)
    world.job("elastic", 2, minimum=1, cpu=1)
    world.job("gone", cpu=1, priority=1)
    assert VICTIMS.key not in evict_once(world.run(1)).records
    world.job("high", cpu=3, priority=HIGH, runs_for=5)
    assert VICTIMS.read(world.run(10).records).keys() == {"default/elastic", "default/gone"}
    world.finish("gone")
    world.job("again", cpu=3, priority=HIGH)
    stored = VICTIMS.read(world.run(10).records)
    assert {key: each.times for key, each in stored.items()} == {"default/elastic": 2}


def test_a_new_group_of_the_same_name_does_not_inherit_the_count():
    world = cluster(1)
    world.job("low", cpu=1)
    evict_once(world.run(1)).remove(POD_GROUPS, "low")
    world.group("low")
    world.restart()
    assert world.engine.cluster.groups["default/low"].times_evicted == 0


@pytest.mark.parametrize(
    ("hours", "settings", "delay"),
    [(3, {}, HOUR), (9, {"evictionDelay": "10m"}, 10 * MINUTE), (20, {}, 4 * HOUR)],
)
def test_an_evictor_waits_half_of_the_run_time_beyond_an_hour(hours, settings, delay):
    world = old_job_beside_a_peer(hours, **settings)
    world.job("high", cpu=1, priority=HIGH)
    assert world.run(delay / 2).evicted() == []
    assert world.wait("high").evicts_at == world.now + delay / 2
    assert world.wait("high").summary.startswith("It will preempt PodGroup old in ")
    world.restart()
    assert world.run(delay / 2 - 5).evicted() == []
    assert world.run(10).running() == {"peer": 1, "high": 1}


def test_nothing_is_evicted_if_other_work_ends_during_the_delay():
    world = old_job_beside_a_peer()
    world.job("high", cpu=1, priority=HIGH)
    world.run(MINUTE).finish("peer")
    assert world.run(1).running() == {"old": 1, "high": 1}
    assert world.run(HOUR).evicted() == []


def test_a_waiting_evictor_plans_seldom_and_still_finds_a_cheaper_victim():
    world = old_job_beside_a_peer()
    world.job("high", cpu=1, priority=HIGH)
    world.run(1).node("node-2", cpu=1)
    world.group("young")
    world.pod("young", cpu=1, nodeName="node-2", annotations={names.GROUP_NAME: "young"})
    assert world.run(5).evicted() == []
    assert world.run(5).evicted() == ["young"]


def test_the_delay_grows_with_each_eviction_however_young_the_victim():
    world = old_job_beside_a_peer(0)
    evict_once(evict_once(world))
    world.job("high", cpu=1, priority=HIGH)
    assert len(world.run(14.5 * MINUTE).evicted()) == 2
    assert len(world.run(MINUTE).evicted()) == 3


@pytest.mark.parametrize(
    "options",
    [{"hours": 1}, {"evictionDelay": "1s"}, {"cpu": 2, "old": {"replicas": 2, "minimum": 1}}],
    ids=["an hour of work", "the shortest setting", "a pod above its gang's minimum"],
)
def test_what_is_evicted_at_once(options):
    world = old_job_beside_a_peer(**options)
    world.job("high", cpu=1, priority=HIGH)
    assert "high" in world.run(5).running()


def test_a_service_is_evicted_at_once():
    world = cluster(1, 1)
    world.group("service")
    world.pod("service", cpu=1, restartPolicy="Always", annotations={names.GROUP_NAME: "service"})
    world.job("peer", cpu=1, priority=HIGH)
    world.run().run(5 * HOUR).job("high", cpu=1, priority=HIGH)
    assert world.run(5).evicted() == ["service"]


def test_a_service_evicts_at_once():
    world = old_job_beside_a_peer()
    world.group("service", priorityClassName=f"priority-{HIGH}")
    world.pod("service", cpu=1, restartPolicy="Always", annotations={names.GROUP_NAME: "service"})
    assert world.run(5).running() == {"peer": 1, "service": 1}


@pytest.mark.parametrize(("cpus", "capability"), [(1, {}), (8, {"cpu": 1})], ids=["node", "queue"])
def test_there_is_no_delay_if_the_two_could_never_run_side_by_side(cpus, capability):
    world = cluster(cpus)
    world.queue("default", capability=capability)
    world.job("old", cpu=1)
    world.run().run(5 * HOUR).job("high", cpu=1, priority=HIGH)
    assert world.run(5).running() == {"high": 1}


@pytest.mark.parametrize(("guarantee", "evicted"), [({}, 0), ({"cpu": 1}, 1)])
def test_a_share_is_reclaimed_after_the_delay_and_a_guarantee_at_once(guarantee, evicted):
    world = cluster(2, actions="reclaim")
    world.queue("owner", guarantee={"resource": guarantee})
    for name in ("a", "b"):
        world.job(name, cpu=1)
    world.run().run(2 * HOUR).job("owed", cpu=1, queue="owner")
    assert len(world.run(5).evicted()) == evicted
    assert "owed" in world.run(30 * MINUTE).running()


def delayed_evictor(actions="preempt"):
    """`high` will take all of node 0, where one CPU is free, in 20 s."""
    world = cluster(3, 3, actions=actions, evictionDelay="20s")
    world.queue("owner")
    world.job("old", cpu=2, **on(0))
    world.job("peer", cpu=3, annotations={names.PREEMPTABLE: "false"}, **on(1))
    queue = "owner" if actions == "reclaim" else "default"
    world.run().run(2 * HOUR).job("high", cpu=3, priority=HIGH, queue=queue)
    return world.run(1)


@pytest.mark.parametrize("actions", ["preempt", "reclaim"])
def test_a_job_does_not_start_on_a_node_that_is_about_to_be_cleared(actions):
    world = delayed_evictor(actions)
    world.job("doomed", cpu=1)
    assert "may evict it" in world.run(10).wait("doomed").summary
    assert world.run(15).evicted() == ["old-0"]


def test_it_starts_as_soon_as_the_evictor_is_withdrawn():
    world = delayed_evictor()
    world.job("kept", cpu=1)
    world.run(10).remove(POD_GROUPS, "high")
    assert "kept" in world.run(1).running()


@pytest.mark.parametrize(
    "options",
    [{"estimate": 10}, {"priority": HIGH}, {"annotations": {names.PREEMPTABLE: "false"}}],
    ids=["it ends in time", "an equal", "not preemptable"],
)
def test_what_would_not_be_evicted_starts_there(options):
    world = delayed_evictor()
    world.job("safe", cpu=1, **options)
    assert world.run(1).bound("safe") == {"safe-0": "node-0"}


def test_a_job_that_has_a_choice_takes_another_node():
    world = delayed_evictor()
    world.node("spare", cpu=1, taints=["slow=yes:PreferNoSchedule"])
    world.job("low", cpu=1)
    assert world.run(1).bound("low") == {"low-0": "spare"}


def evicted_before(**gang):
    """`low` is evicted, and a minute later fits on node 0 beside what `gang` has reserved."""
    world = cluster(3, claimAfter="1s", evictionDelay="20m")
    world.node("elsewhere", cpu=2, labels={"far": "yes"})
    world.job("far", cpu=2, priority=HIGH, estimate=HOUR, nodeSelector={"far": "yes"})
    world.job("low", cpu=1, **on(0))
    world.job("peer", cpu=2, priority=HIGH, estimate=HOUR, **on(0))
    world.run().job("brief", cpu=1, priority=HIGH, runs_for=MINUTE, estimate=2 * HOUR)
    world.run(5).job("gang", priority=HIGH, **{"cpu": 2} | gang)
    return world


def test_an_evicted_job_stays_out_while_a_gang_that_outranks_it_waits_but_not_for_ever():
    world = evicted_before()
    assert world.run(19 * MINUTE).running() == {"far": 1, "peer": 1}
    assert world.wait("low").cause is Cause.IN_LINE
    assert "low" in world.run(MINUTE).running()


@pytest.mark.parametrize(
    "gang",
    [{"cpu": 9}, {"nodeSelector": {"far": "yes"}}, {"preemptionPolicy": "Never"}],
    ids=["can never fit", "wants other nodes", "evicts nobody"],
)
def test_an_evicted_job_does_not_wait_for_a_gang_that(gang):
    assert "low" in evicted_before(**gang).run(MINUTE).running()


@pytest.mark.parametrize("actions", ["preempt", "reclaim"])
def test_an_evictor_that_has_lost_its_pods_keeps_nobody_off_its_nodes(actions):
    world = cluster(3, actions=actions, mostClaims=0)
    world.node("node-1", cpu=3, taints=["special=yes:NoSchedule"])
    world.queue("other", weight=9)
    world.job("old", cpu=2, **on(0))
    anywhere = [{"operator": "Exists"}]
    world.job("peer", cpu=3, priority=HIGH, tolerations=anywhere, **on(1))
    queue = "default" if actions == "preempt" else "other"
    high = world.run().run(5 * HOUR).job("high", cpu=3, priority=HIGH, queue=queue, **on(0))
    world.run(5).job("low", cpu=1)
    assert world.run(30).wait("low").cause is Cause.IN_LINE
    high.templates = {}
    world.delete("high-0")
    assert "low" in world.run(1).running()


def test_a_gang_that_can_no_longer_evict_stops_saying_that_it_will():
    world = cluster(1, 1, actions="reclaim")
    world.queue("other")
    world.job("old", cpu=1, **on(0))
    world.job("peer", cpu=1, runs_for=5 * HOUR + 100, **on(1))
    world.run().run(5 * HOUR).job("late", cpu=1, queue="other", **on(0))
    assert world.run(30).wait("late").cause is Cause.EVICTING
    assert world.run(140).wait("late").cause is not Cause.EVICTING


def test_a_small_evictor_waits_longer_for_a_large_victim():
    world = cluster(4, 4)
    world.job("large", cpu=4, **on(0))
    world.job("peer", cpu=4, priority=HIGH, **on(1))
    world.run().run(1.5 * HOUR).job("high", cpu=1, priority=HIGH)
    assert world.run(HOUR - 5).evicted() == []
    assert world.run(10).evicted() == ["large-0"]


def lender_and_borrower():
    """Queue `a` borrows one node with a job of three hours, and `b` and `c` have their shares."""
    world = cluster(1, 1, 1, 1, 1, 1, actions="reclaim")
    for name in "abc":
        world.queue(name)
    for name in ("a-0", "a-1", "a-2", "b-0", "c-0", "c-1"):
        world.job(name, cpu=1, queue=name[0])
    return world.run().run(3 * HOUR)


def test_a_waiting_evictor_takes_a_freed_node_before_a_gang_that_collects_nodes():
    world = lender_and_borrower()
    world.job("gang", 3, cpu=1, queue="c")
    world.run(MINUTE).job("evictor", cpu=1, queue="b")
    world.run(5).finish("c-0")
    assert "evictor" in world.run().running()
    assert world.run(2 * HOUR).evicted() == []


def test_the_delay_of_a_reclaim_counts_from_when_it_becomes_possible():
    world = lender_and_borrower()
    world.queue("a", reclaimable=False)
    world.job("evictor", cpu=1, queue="b")
    world.run(2 * HOUR).queue("a")
    assert world.run(HOUR - 5).evicted() == []
    assert len(world.run(10).evicted()) == 1
