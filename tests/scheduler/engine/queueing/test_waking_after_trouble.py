"""Work that a failed bind, a slow kubelet or an error held up goes on at the right moment."""

import pytest

from pyroclast.api.meta import rfc3339
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from scheduler.engine.decisions import Release
from scheduler.engine.protocols import Plugin
from scheduler.plugins import catalogue
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.queueing.scenes import (
    SETTLED,
    happens,
    plain,
    running,
    starts,
    submit_pods,
    waits,
)
from tests.scheduler.plugins.placement import parts
from tests.scheduler.world import World, conf

SLICE = {"limits": vgpu(1000)}


def test_the_pause_after_a_failed_bind_ends():
    world = plain()
    world.node()
    world.failing_binds["j-0"] = 1
    world.job("j", cpu=1)
    assert starts(world, "j", after=1)


def test_a_failed_bind_frees_the_node_for_the_next():
    world = plain()
    world.node(cpu=1)
    world.failing_binds["first-0"] = 1
    for name in ("first", "j"):
        submit_pods(world, name, {"cpu": 1})
    assert starts(world, "j")


def test_the_kubelet_acknowledges_the_pod_ahead():
    world = plain()
    world.node(cards=1)
    world.silent_nodes = {"node-0"}
    world.job("first", **SLICE)
    world.run().job("j", **SLICE)
    world.run().silent_nodes.clear()
    assert starts(world, "j", after=5)


def slow_kubelet():
    world = plain()
    world.node("slow", cards=1)
    world.silent_nodes = {"slow"}
    world.job("first", **SLICE)
    world.run().job("j", **SLICE)
    return world.run()


def test_a_pod_queued_for_a_slow_kubelet_goes_elsewhere():
    world = slow_kubelet()
    world.node("other", cards=1)
    assert starts(world, "j", after=10) == {"j-0": "other"}


def test_the_slow_kubelet_wakes_up():
    world = slow_kubelet()
    waits(world, "j", seconds=21)
    world.silent_nodes.clear()
    assert starts(world, "j", after=4)


def test_a_pod_that_its_kubelet_never_takes_up_is_replaced():
    world = slow_kubelet()
    assert happens(world, lambda: world.decided(Release), after=60)


@pytest.mark.parametrize("released", [False, True], ids=["expires", "is released"])
def test_another_schedulers_node_lock_ends(released):
    world = plain()
    world.node(cards=1, protocol="hami", annotations={HAMI.lock: rfc3339(world.now)})
    world.job("j", limits={HAMI.number: 1})
    waits(world, "j")
    if released:
        world.node(cards=1, protocol="hami")
    assert starts(world, "j", after=0 if released else 60 - SETTLED)


def test_a_pod_whose_volume_cannot_be_made_is_replaced():
    world = plain()
    world.node()
    parts.storage_class(world, "dynamic", parts.DRIVER)
    parts.claim(world, "data", "dynamic")
    world.job("j", volumes=parts.mounts("data"))
    selected = {"volume.kubernetes.io/selected-node": "node-0"}
    parts.claim(world.run(), "data", "dynamic", annotations=selected)
    parts.claim(world.run(SETTLED), "data", "dynamic")
    assert happens(world, lambda: world.decided(Release))


class Faulty(Plugin):
    """Each method that is named in `failing` raises."""

    failing = frozenset()
    reclaim_levels = 0

    def prepare(self, member):
        assert "prepare" not in self.failing
        return ()

    def rank_group(self, group):
        assert "rank_group" not in self.failing
        return ()

    def divide(self, parent, available):
        assert "divide" not in self.failing
        for child in parent.children:
            child.deserved = dict(available)


class Forgiving(World):
    def on_fault(self, fault):
        pass


@pytest.fixture
def world(monkeypatch):
    load = catalogue.load
    monkeypatch.setattr(catalogue, "load", lambda name: Faulty if name == "faulty" else load(name))
    monkeypatch.setattr(Faulty, "failing", set())
    world = Forgiving(conf("faulty", without=["proportion"], strictShares=True))
    world.node(cpu=1)
    return world.run()


@pytest.mark.parametrize("method", ["prepare", "rank_group"])
@pytest.mark.parametrize("meanwhile", ["nothing", "the group changes"])
def test_the_back_off_after_an_error_ends(world, method, meanwhile):
    Faulty.failing.add(method)
    submit_pods(world, "j", {"cpu": 1})
    waits(world, "j", Cause.SCHEDULER_ERROR, seconds=8)
    Faulty.failing.clear()
    if meanwhile != "nothing":
        world.put(PODS, world.get("j-0"))
    assert starts(world, "j", after=7)


def test_shares_that_could_not_be_divided_are_divided_again(world):
    Faulty.failing.add("divide")
    world.node(cpu=2)
    submit_pods(world, "j", {"cpu": 2})
    waits(world, "j", seconds=1)
    Faulty.failing.clear()
    assert starts(world, "j", after=4)


def test_a_back_off_ends_after_another_of_the_groups_deadlines(world):
    """The tries are at 0, 1, 3 ... 63 and 123 s. At 120 s its missing pods become overdue."""
    world.node(cpu=3)
    running(world, "j", "node-0", minResources={"cpu": 3})
    Faulty.failing.add("prepare")
    world.pod("j-1", group="j", cpu=1)
    world.run(100)
    Faulty.failing.clear()
    assert happens(world, lambda: "j-1" in world.bound(), after=23)
