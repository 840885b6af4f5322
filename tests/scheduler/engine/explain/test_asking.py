"""Asking why work waits changes nothing that is scheduled."""

import os

import pytest

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.engine.explain.diagnosis import Diagnosis
from tests.scheduler.engine.explain.scenes import apart_from
from tests.scheduler.engine.explain.test_live import ask
from tests.scheduler.engine.queueing.comparing import assert_same_history
from tests.scheduler.engine.queueing.histories import Backlog, History, Limited
from tests.scheduler.world import World, conf

SEEDS = range(3, 3 + int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "1")))
HISTORIES = [(History, seed) for seed in SEEDS]
HISTORIES += [(Limited, seed) for seed in SEEDS[: len(SEEDS) // 3]]
HISTORIES += [(Backlog, seed) for seed in SEEDS[: len(SEEDS) // 10]]
HISTORIES += [pytest.param(Limited, 14, id="a user's rank is due for renewal")]


class AskedWorld(World):
    """Somebody asks about every group and every line whenever time has passed."""

    def run(self, seconds=0.0):
        super().run(seconds)
        if seconds:
            ask(self, *(g.metadata.name for g in self.objects[POD_GROUPS].values()), queue="root")
        return self


@pytest.mark.parametrize(("made", "seed"), HISTORIES)
def test_questions_do_not_change_a_random_history(made, seed):
    assert_same_history(made, seed, AskedWorld)


def test_an_answer_is_not_stored():
    world = World()
    world.node(cpu=2)
    world.job("running", cpu=2)
    world.run().job("j", cpu=2)
    stored = world.run().wait("j")
    world.node(cpu=1)

    assert ask(world, "j").groups["j"].wait.cause is Cause.NEVER_FITS
    assert world.wait("j") is stored


def test_a_question_does_not_change_which_of_two_equal_pods_is_evicted():
    def evicted(*, asked):
        world = World(conf(actions="preempt"))
        world.node(cpu=2)
        for name in ("first", "second"):
            world.job(name, cpu=1, labels={"app": name})
        world.run().job("waiting", **apart_from("first"))
        if asked:
            ask(world.run(), "waiting")
        world.run().job("urgent", cpu=1, priority=5)
        return world.run().evicted()

    assert evicted(asked=True) == evicted(asked=False) == ["first-0"]


def test_an_error_in_an_answer_does_not_make_the_group_back_off(monkeypatch):
    faults = []
    monkeypatch.setattr(World, "on_fault", staticmethod(faults.append))
    world = World()
    world.node(cpu=1)
    for name in ("running", "j"):
        world.job(name, cpu=1)
        world.run()
    with monkeypatch.context() as broken:
        broken.setattr(Diagnosis, "reason", None)
        assert ask(world, "j").groups["j"].wait.cause is Cause.CLUSTER_FULL
    world.finish("running")
    assert (world.run().running(), len(faults)) == ({"j": 1}, 1)
