"""A kind of device that the engine has never heard of works like the built-in one."""

import pytest

from pyroclast.api import names
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Notice
from scheduler.plugins import catalogue
from tests.e2e.harness.builders import vgpu
from tests.scheduler.devices.dongles import DONGLE, GIVEN, LISTED, DonglePlugin, Dongles
from tests.scheduler.world import World, conf

ONE, TWO = {DONGLE: 1}, {DONGLE: 2}


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    available, load = catalogue.available(), catalogue.load
    monkeypatch.setattr(catalogue, "available", lambda: {**available, "dongles": None})
    monkeypatch.setattr(catalogue, "load", lambda n: DonglePlugin if n == "dongles" else load(n))


def world_with(*nodes, actions="", **options):
    world = World(conf("dongles", actions=actions))
    for index, ids in enumerate(nodes):
        world.node(f"node-{index}", annotations={LISTED: ids}, **options)
    return world


def given(world, group=None):
    return sorted(world.get(name).metadata.annotations[GIVEN] for name in world.bound(group))


def test_each_pod_gets_its_own_devices_even_across_a_restart():
    world = world_with("", "a b", "c")
    world.job("first", limits=TWO)
    assert world.run().bound() == {"first-0": "node-1"}
    world.restart()
    world.job("second", 2, minimum=1, limits=ONE)
    assert given(world.run()) == ["a b", "c"]


def test_a_pod_gets_two_kinds_on_one_node_and_gives_both_back():
    world = world_with("a")
    world.node("only-gpu", cards=1)
    world.node("both", cards=1, annotations={LISTED: "b"})
    for name in ("first", "second"):
        world.job(name, limits=ONE | vgpu())
        world.run(1)
    assert (world.bound(), given(world)) == ({"first-0": "both"}, ["b"])
    assert names.VGPU_ASSIGNED in world.get("first-0").metadata.annotations
    world.finish("first")
    assert world.run().bound() == {"second-0": "both"}


def test_a_waiting_pod_is_tried_again_only_when_enough_is_freed_on_one_node():
    world = world_with("a b")
    for name in ("x", "y"):
        world.job(name, limits=ONE)
    world.job("cpu-only", cpu=1)
    world.run().job("waiting", limits=TWO, group={"minResources": {}})
    before = world.run(1).engine.attempts
    world.finish("cpu-only")
    world.finish("x")
    assert world.run().engine.attempts == before
    world.finish("y")
    assert world.run().running() == {"waiting": 1}


def test_a_waiting_pod_starts_when_a_node_gains_devices():
    world = world_with("a")
    world.job("large", limits=TWO, group={"minResources": {}})
    assert "2 dongles on one node, and the most is 1" in world.run(1).fresh_wait("large").summary
    world.node("node-0", annotations={LISTED: "a b"})
    assert given(world.run()) == ["a b"]


def test_freed_devices_are_reserved_for_a_starving_gang():
    world = world_with("a b")
    for name in ("x", "y"):
        world.job(name, limits=ONE)
    world.run().job("large", limits=TWO)
    assert world.run(60).wait("large").held
    world.finish("x")
    world.job("small", limits=ONE, group={"minResources": {}})
    assert world.run(1).running() == {"y": 1}
    assert not world.engine.cluster.device_kinds[-1].counts(empty=False).sum()
    world.finish("y")
    assert world.run(1).running() == {"large": 1}


def test_a_reservation_is_dropped_with_its_device():
    world = world_with("a b")
    world.job("x", limits=ONE)
    world.run().job("large", limits=TWO)
    assert world.run(60).wait("large").held
    world.node("node-0", annotations={LISTED: "a c"})
    world.run().finish("x")
    assert given(world.run(1)) == ["a c"]


def test_only_as_many_pods_are_evicted_as_free_enough_devices():
    world = world_with("a b c", actions="preempt")
    world.job("cpu-only", cpu=1)
    for priority in (3, 1, 2):
        world.job(f"p{priority}", limits=ONE, priority=priority)
    world.run().job("high", limits=TWO, priority=9)
    assert world.run(10).running() == {"cpu-only": 1, "p3": 1, "high": 1}
    assert world.evicted() == ["p1-0", "p2-0"]


def test_a_queue_takes_back_its_share_of_the_devices():
    world = world_with("a b c d", actions="reclaim")
    for name in "ab":
        world.queue(name)
        world.job(name, 4, minimum=1, queue=name, limits=ONE)
        world.run(1)
    assert world.run(60).running() == {"a": 2, "b": 2}


def test_a_queue_is_charged_for_the_devices():
    world = world_with("a b c")
    world.queue("capped", capability=TWO)
    world.job("elastic", 3, minimum=1, queue="capped", limits=ONE)
    assert world.run(1).running() == {"elastic": 2}
    assert world.fresh_wait("elastic").cause is Cause.QUEUE_LIMIT
    cluster = world.engine.cluster
    assert (cluster.capacity()[DONGLE], cluster.free()[DONGLE]) == (3, 1)


def test_the_kind_explains_fragmentation():
    world = world_with("a b", "c d")
    for index, dongle in enumerate("ac"):
        world.pod(f"on-{index}", nodeName=f"node-{index}", limits=ONE, annotations={GIVEN: dongle})
    world.job("pair", limits=TWO)
    wait = world.run(1).fresh_wait("pair")
    assert wait.summary.startswith("It needs 2 dongles on one node, and no node has that many")
    assert wait.nodes == (("with too few free dongles", 2),)


def test_a_pod_with_unknown_devices_suspends_only_that_kind_until_it_ends():
    world = world_with("a b", cards=1)
    unknown = world.pod("unknown", nodeName="node-0", limits=ONE)
    world.job("dongle", limits=ONE)
    world.job("gpu", limits=vgpu())
    assert world.run(1).running() == {"gpu": 1}
    assert [each.reason for each in world.decided(Notice)] == ["BadDeviceAnnotation"]
    world.end(unknown)
    assert world.run(1).running() == {"gpu": 1, "dongle": 1}


def test_a_kind_that_no_pod_asks_for_takes_no_part_in_scheduling(monkeypatch):
    world = world_with("", cards=1, actions="preempt").run()
    reading = {"pod_key", "parse", "minimum_key", "least_minimum", "offered", "count", "counts"}
    for name, method in vars(Dongles).items():
        if callable(method) and not name.startswith("_") and name not in reading:
            monkeypatch.setattr(Dongles, name, None)
    world.job("low", limits=vgpu())
    world.run().job("high", limits=vgpu(), priority=9)
    assert world.run(60).running() == {"high": 1}


def test_an_error_in_building_one_bind_takes_the_whole_gang_back(monkeypatch):
    errors, before_bind = [], Dongles.before_bind

    def fail_once_on_the_last_pod(self, pod, *arguments):
        if pod.metadata.name == "gang-1" and not errors:
            raise RuntimeError("out of order")
        return before_bind(self, pod, *arguments)

    monkeypatch.setattr(Dongles, "before_bind", fail_once_on_the_last_pod)
    monkeypatch.setattr(World, "on_fault", staticmethod(errors.append))
    world = world_with("a b")
    world.job("gang", 2, limits=ONE)
    assert not world.run().bound()
    assert world.wait("gang").cause is Cause.SCHEDULER_ERROR
    assert given(world.run(2)) == ["a", "b"]
