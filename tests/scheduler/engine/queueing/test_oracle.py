"""Narrow wake-ups never leave waiting a group that retrying everything would start."""

import os

import pytest

from tests.scheduler.engine.queueing.histories import History
from tests.scheduler.engine.queueing.oracle import CheckedWorld

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "40")))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_wake_up_is_missed_in_a_random_history(seed):
    history = History(seed, CheckedWorld)
    history.play(60)
    assert history.world.engine.attempts
