"""A step that places a large gang pauses, and the pause changes nothing but the length of calls."""

from itertools import count

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Bind, Outcome
from scheduler.engine.protocols import Plugin
from scheduler.plugins import catalogue
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.queueing.scenes import cordon, submit_pods
from tests.scheduler.engine.test_properties import fresh_engine, ledger
from tests.scheduler.world import World, conf

PODS_IN_GANG = 300


def with_nodes(world):
    world.nodes(4, cpu=80, cards=8)
    return world.run()


def submit_gang(world, **pod):
    submit_pods(world, "gang", *[{"cpu": 1, **pod}] * PODS_IN_GANG)


def step_until_paused(world):
    for _ in range(10):
        world._step()
        if world.engine.paused:
            return
    raise AssertionError("it does not pause")


def test_a_small_gang_is_placed_without_a_pause():
    world = with_nodes(World())
    submit_pods(world, "small", *[{"cpu": 1}] * 10)
    assert len(world.engine.step(world.now).decisions) == 10


def test_a_large_gangs_binds_come_out_together_after_the_last_pause():
    world = with_nodes(World())
    submit_gang(world)
    paused = [world.engine.step(world.now)]
    while world.engine.paused:
        paused.append(world.engine.step(world.now))
    last = paused.pop()
    assert len(paused) >= 2
    assert paused == [Outcome(due=world.now)] * len(paused)
    assert [type(decision) for decision in last.decisions] == [Bind] * PODS_IN_GANG


def test_a_large_gang_that_fails_at_its_last_pods_leaves_no_trace():
    world = with_nodes(World())
    submit_pods(world, "gang", *[{"cpu": 1}] * PODS_IN_GANG, *[{"cpu": "1500m"}] * 14)
    step_until_paused(world)
    assert world.run(2).decisions == []
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


def end_state(news, pod, *, during):
    """The bind of `early` is under way, and `other` runs, when the gang's step begins."""
    world = with_nodes(World(conf(actions="preempt")))
    world.pod("other", nodeName="node-0", schedulerName="another", cpu=5)
    submit_pods(world, "early", {"cpu": 1})
    (bind,) = world.engine.step(world.now).decisions
    submit_gang(world, **pod)
    step_until_paused(world)
    while world.engine.paused and not during:
        world._step()
    if news:
        news(world)
        world._carry_out(bind)
    else:
        world.engine.bind_failed(bind.pod.metadata.uid, "denied", world.now)
    cluster = world.run(5).engine.cluster
    reasons = {key: group.wait and group.wait.cause for key, group in cluster.groups.items()}
    return world.bound(), world.evicted(), reasons, ledger(cluster)


NEWS = {
    "a bind fails": None,
    "a node goes": lambda world: world.remove(NODES, "node-1"),
    "a node is cordoned": lambda world: cordon(world, "node-1"),
    "a node comes": lambda world: world.node("new", cards=16, resources={"example.com/new": 1}),
    "another pod ends": lambda world: world.end(world.get("other")),
    "one of its pods is deleted": lambda world: world.remove(PODS, "gang-0"),
    "its PodGroup is deleted": lambda world: world.remove(POD_GROUPS, "gang"),
    "its queue is closed": lambda world: world.queue("default", state="Closed"),
    "a preemptor comes": lambda world: world.job("urgent", cpu=40, priority=9),
}


@pytest.mark.parametrize("name", NEWS)
def test_news_during_a_pause_counts_as_if_it_had_come_just_after(name):
    during, after = (end_state(NEWS[name], {}, during=each) for each in (True, False))
    assert during == after
    assert during[0]


def test_the_same_holds_while_binds_of_vgpu_pods_queue_for_a_node_that_goes():
    gone, pod = NEWS["a node goes"], {"limits": vgpu(1000)}
    during, after = (end_state(gone, pod, during=each) for each in (True, False))
    assert during == after
    assert during[0]


def test_a_deadline_that_passes_during_a_pause_is_met_after_it():
    world = with_nodes(World())
    world.failing_binds["early-0"] = 1
    world.job("early", cpu=1)
    submit_gang(world.run())
    step_until_paused(world)
    world.now += 2
    assert world.run().running() == {"early": 1, "gang": PODS_IN_GANG}


class Breaks(Plugin):
    """Raises once, in `method`, when it has been called for most of the gang's pods."""

    method = ""

    def __init__(self, cluster, arguments):
        super().__init__(cluster, arguments)
        self._calls = count()

    def _call(self, method):
        if method == self.method and next(self._calls) == PODS_IN_GANG - 10:
            raise RuntimeError(method)
        return ()

    def concerns(self, member):
        return True

    def check_pod(self, member):
        return self._call("check_pod")

    def track(self, member, sign):
        self._call("track")

    def prepare(self, member):
        return self._call("prepare")


@pytest.mark.parametrize("method", ["check_pod", "track", "prepare"])
def test_a_plugins_exception_in_a_resumed_step_stops_only_that_attempt(monkeypatch, method):
    load, faults = catalogue.load, []
    monkeypatch.setattr(catalogue, "load", lambda name: Breaks if name == "breaks" else load(name))
    monkeypatch.setattr(Breaks, "method", method)
    monkeypatch.setattr(World, "on_fault", staticmethod(faults.append))
    world = with_nodes(World(conf("breaks")))
    submit_gang(world)
    step_until_paused(world)
    assert not faults
    world.job("small", cpu=1)
    assert world.run(0.5).running() == {"small": 1}
    assert [(fault.group, fault.plugin) for fault in faults] == [("default/gang", "breaks")]
    assert world.wait("gang").cause is Cause.SCHEDULER_ERROR
    assert world.run(1).running() == {"small": 1, "gang": PODS_IN_GANG}
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)
