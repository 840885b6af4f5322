"""One scheduler of several: its nodes, its groups, and the locks of queues with limits."""

import pytest

from pyroclast.api import names
from pyroclast.api.waits import Cause
from scheduler.config.flags import Flags, ShardingMode
from tests.scheduler.world import World, conf

OTHER = {"schedulerName": "other"}
FOR_OTHER = {"annotations": {names.GROUP_SCHEDULER: "other"}}


def world(mode="hard", own=("node-1",), configuration=None):
    w = World(configuration, flags=Flags(ShardingMode(mode), "volcano"))
    use(w, *own)
    w.nodes(3, cpu=2)
    return w


def use(w, *nodes):
    w.engine.use_shard(frozenset(nodes), frozenset({"other"}), w.now)


def test_in_hard_mode_a_backlog_stays_on_the_shard_says_so_and_follows_its_nodes():
    w = world()
    for index in range(6):
        w.job(f"job-{index}", cpu=2)
    assert list(w.run(5).bound().values()) == ["node-1"]
    assert "uses only shard volcano, of 1 node" in w.wait("job-1").summary
    use(w, "node-2")
    w.finish("job-0")
    assert list(w.run(5).bound().values()) == ["node-2"]


def test_in_soft_mode_the_shard_fills_first_and_then_the_other_nodes():
    w = world("soft")
    w.job("first", 2, cpu=1)
    assert set(w.run(1).bound().values()) == {"node-1"}
    w.job("second", 2, cpu=2)
    assert set(w.run(1).bound("second").values()) == {"node-0", "node-2"}


def test_in_hard_mode_nothing_is_evicted_from_a_node_that_has_left_the_shard():
    w = world(configuration=conf(actions="preempt", evictionDelay="1s"))
    w.job("low", cpu=2)
    use(w.run(1))
    w.job("high", cpu=2, priority=9)
    assert w.run(30).evicted() == []


def test_another_shards_group_is_left_alone_but_counts_against_its_queue():
    w = world()
    w.queue("team", capability={"cpu": 2})
    w.group("theirs", queue="team", **FOR_OTHER)
    assert w.run(5).engine.status("default/theirs") is None
    w.pod("pod", group="theirs", cpu=2, nodeName="node-0", **OTHER)
    w.job("ours", queue="team", cpu=1)
    assert w.run(5).wait("ours").cause is Cause.QUEUE_LIMIT
    assert w.engine.status("default/theirs") is None


def test_the_first_scheduler_explains_a_group_whose_scheduler_does_not_exist():
    w = world()
    w.group("lost")
    w.pod("pod", group="lost", schedulerName="nobody")
    assert "which this scheduler does not serve" in w.run(30).wait("lost").summary


@pytest.fixture
def limited():
    w = world()
    w.queue("team", capability={"cpu": 2})
    w.job("job", queue="team", cpu=2)
    assert (w.run(1).bound(), list(w.assembled.queue_locks.wanted)) == ({}, ["team"])
    return w


def test_work_under_a_limit_is_bound_once_the_lock_is_held(limited):
    locks = limited.assembled.queue_locks
    assert limited.wait("job").cause is Cause.OTHER_SCHEDULER
    locks.grant("team")
    limited.engine.step(limited.now)
    assert locks.is_binding("team")


def test_a_bind_of_the_last_holder_that_was_not_known_yet_still_counts(limited):
    limited.group("theirs", queue="team", **FOR_OTHER)
    limited.pod("pod", group="theirs", cpu=1, nodeName="node-0", **OTHER)
    limited.assembled.queue_locks.grant("team")
    assert limited.run(5).running() == {"theirs": 1}
    assert limited.wait("job").cause is Cause.QUEUE_LIMIT


def test_work_that_waits_for_a_dead_holder_frees_its_nodes_and_names_the_holder(limited):
    locks = limited.assembled.queue_locks
    locks.give_up("team", "other")
    limited.job("unlimited", cpu=2, runs_for=60)
    assert limited.run(30).running() == {"unlimited": 1}
    assert "the scheduler of shard other" in limited.wait("job").summary
    locks.grant("team")
    assert limited.run(60).running() == {"job": 1}
    assert not locks.is_binding("team")
