"""One greenlet runs all of an engine's steps."""

import gc
import weakref

import pytest

from scheduler.engine.state.pacer import Pacer
from tests.scheduler.world import World


def test_a_step_that_fails_after_a_pause_does_not_stop_the_next():
    pacer, done = Pacer(), []

    def failing():
        pacer.spend(10_000)
        raise KeyError

    pacer.run(failing)
    assert pacer.paused
    with pytest.raises(KeyError):
        pacer.run(lambda: done.append("too early"))
    pacer.run(lambda: done.append("next"))

    assert (done, pacer.paused) == (["next"], False)


def test_an_engine_that_is_replaced_is_freed():
    world = World()
    world.node()
    world.job("job", cpu=1)
    old = weakref.ref(world.run().engine.cluster)

    world.restart()
    gc.collect()

    assert old() is None
