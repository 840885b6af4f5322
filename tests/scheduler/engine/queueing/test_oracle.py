"""Narrow wake-ups never leave waiting a group that retrying everything would start."""

import os

import pytest

from pyroclast.api import names
from scheduler.engine.state.timers import Timers
from tests.scheduler.engine.queueing.comparing import assert_same_history
from tests.scheduler.engine.queueing.histories import Backlog, History, Limited, Sliced
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import conf

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_wake_up_is_missed_in_a_random_history(seed):
    history = History(seed, CheckedWorld)
    history.play(60)
    assert history.world.engine.attempts


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_no_wake_up_is_missed_in_a_full_cluster_with_a_backlog_of_gangs(seed):
    history = Backlog(seed, CheckedWorld)
    history.play(50)
    assert history.world.engine.attempts


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_no_wake_up_is_missed_under_gpu_quotas_and_per_user_limits(seed):
    history = Limited(seed, CheckedWorld)
    history.play(60)
    assert history.world.engine.attempts


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 6])
def test_no_wake_up_is_missed_while_vgpu_jobs_wait_for_admission(seed):
    history = Sliced(seed, CheckedWorld)
    history.play(25)
    assert history.world.engine.attempts


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_the_oracle_does_not_change_the_history(seed):
    assert_same_history(History, seed, CheckedWorld)


def test_the_oracle_notices_a_timer_that_was_lost():
    world = CheckedWorld(conf(actions="preempt", mostClaims=0))
    world.node(cpu=1)
    world.job("old", cpu=1, annotations={names.COOLDOWN_TIME: "50s"})
    world.run().job("urgent", cpu=1, priority=9)
    world.run(20).engine.cluster.timers = Timers()
    with pytest.raises(AssertionError, match="no event woke default/urgent"):
        world.run(10).run(30)
