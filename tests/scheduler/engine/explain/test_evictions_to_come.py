"""The reason of a group that will evict others once their cool-down ends."""

import pytest

from pyroclast.api import names
from pyroclast.api.references import Ref
from pyroclast.api.waits import Cause
from tests.scheduler.world import World, conf


def cooling_down(*seconds, **queue):
    world = World(conf(actions="preempt"))
    world.node(cpu=32 if queue else len(seconds))
    world.queue("default", **queue)
    for each in seconds:
        world.job(f"low-{each}", cpu=1, annotations={names.COOLDOWN_TIME: f"{each}s"})
    return world.run(7)


@pytest.mark.parametrize("queue", [{}, {"capability": {"cpu": 3}}], ids=["nodes", "quota"])
def test_a_preemptor_says_whom_it_will_preempt_and_when(queue):
    world = cooling_down(300, 40, 100, **queue)
    world.job("high", cpu=1, priority=5)

    wait = world.run().wait("high")

    assert wait.summary == "It will preempt PodGroup low-40 in 33 s, when the cool-down ends."
    assert (wait.cause, wait.evicts_at) == (Cause.EVICTING, world.now + 33)
    assert (wait.victims, wait.needs_nodes) == ((Ref("PodGroup", "low-40"),), not queue)
    assert world.run(20).fresh_wait("high").evicts_at == wait.evicts_at
    assert world.run(12).evicted() == []
    assert world.run(2).evicted() == ["low-40-0"]


def test_two_preemptors_do_not_count_on_one_victim():
    world = cooling_down(40, 100)
    world.job("high", cpu=1, priority=5)
    world.job("next", cpu="900m", priority=5)
    assert [each.name for each in world.run().wait("next").victims] == ["low-100"]


def test_a_cool_down_is_not_the_cause_if_evicting_would_not_be_enough():
    world = cooling_down(40)
    world.job("equal", cpu=1)
    assert world.run().wait("equal").cause is Cause.CLUSTER_FULL
