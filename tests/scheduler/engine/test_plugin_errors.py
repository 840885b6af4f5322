"""An exception at any extension point loses nothing, and stops no other group."""

from random import Random

import pytest

from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.waits import Cause
from scheduler.engine import protocols
from scheduler.engine.calls import Call, Reply
from scheduler.engine.decisions import Bind
from scheduler.engine.faults import plugin_at_fault
from scheduler.plugins import catalogue
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine import checker
from tests.scheduler.engine.quota.test_gpu_quota import set_quota
from tests.scheduler.engine.test_properties import fresh_engine, ledger
from tests.scheduler.world import START, World, conf


class Harmless(protocols.Plugin):
    """It meets every Protocol, changes no decision, and first calls `hook` in each method."""

    reclaim_levels = 0

    @staticmethod
    def hook(method, subject):
        pass

    def check_shape(self, shape, rows):
        self.hook("check_shape", shape)
        return ()

    def score_shape(self, shape, rows):
        self.hook("score_shape", shape)

    def concerns(self, member):
        self.hook("concerns", member)
        return True

    def check_pod(self, member):
        self.hook("check_pod", member)
        return ()

    def blocks(self, member):
        self.hook("blocks", member)

    def check_queue(self, queue):
        self.hook("check_queue", queue)
        return ()

    def score_pod(self, member, feasible):
        self.hook("score_pod", member)

    def track(self, member, sign):
        self.hook("track", member)
        self.tracked = getattr(self, "tracked", 0) + sign

    def learn(self, member):
        self.hook("learn", member)

    def changed(self, resource, old, new):
        self.hook("changed", resource)
        return False

    def prepare(self, member):
        self.hook("prepare", member)
        return ()

    def arrange(self, group, batch, settle, cost):
        self.hook("arrange", group)
        return settle(batch, None)

    def obstacle(self, group, batch, settle):
        self.hook("obstacle", group)

    def rank_group(self, group):
        self.hook("rank_group", group)
        return ()

    def rank_pod(self, member):
        self.hook("rank_pod", member)
        return ()

    def rank_queue(self, queue):
        self.hook("rank_queue", queue)
        return ()

    def divide(self, parent, available):
        self.hook("divide", parent)

    def refusal(self, group, batch):
        self.hook("refusal", group)

    def patience(self, group):
        self.hook("patience", group)

    def headroom(self):
        self.hook("headroom", None)
        return {}

    def spares(self, victims):
        self.hook("spares", victims[0])
        return False

    def may_preempt(self, batch):
        self.hook("may_preempt", batch)
        return True

    def may_be_preempted(self, group, victims):
        self.hook("may_be_preempted", group)
        return True

    def next_round(self):
        self.hook("next_round", None)
        return self.cluster.now + 30 if self.cluster.now < START + 200 else None

    def shuffle(self, remover):
        self.hook("shuffle", None)

    def objection(self, group, batch):
        self.hook("objection", group)

    def approval(self, group, pods):
        self.hook("approval", group)
        return True

    def settled(self, pods, bound):
        self.hook("settled", None)

    def consents(self, group, places, victims):
        self.hook("consents", group)
        return True

    def spares_from(self, group, victim):
        self.hook("spares_from", group)
        return False

    def remark(self, group):
        self.hook("remark", group)
        return ""

    def pins(self, member):
        self.hook("pins", member)
        return False

    def calls(self):
        self.hook("calls", None)
        first, self.called = not hasattr(self, "called"), True
        return [Call("http://127.0.0.1:1", 1)] * first

    def replied(self, call, reply):
        self.hook("replied", None)

    def is_warming_up(self):
        self.hook("is_warming_up", None)
        return False

    def hint_nodes(self, shape):
        self.hook("hint_nodes", shape)
        return self.cluster.nodes.present

    def hint_one_per_node(self, pods):
        self.hook("hint_one_per_node", pods[0])

    def hint_domains(self, group):
        self.hook("hint_domains", group)

    def record(self):
        self.hook("record", None)
        return {}

    def recall(self, record):
        self.hook("recall", None)


METHODS = [name for name in vars(Harmless) if callable(vars(Harmless)[name]) and name != "hook"]


class FaultyWorld(World):
    """As in production, errors are reported and not raised."""

    def __init__(self, actions="preempt, shuffle"):
        self.errors = []
        super().__init__(conf("theirs", actions=actions, without=["proportion"], firstInLine=1))

    def send(self, call):
        self.later(0, lambda: self.engine.replied(call, Reply(), self.now))

    def on_fault(self, fault):
        self.errors.append(fault.error)


@pytest.fixture
def fail(monkeypatch):
    """Installs the plugin. `fail(when)` makes it raise whenever `when(method, subject)` holds."""
    available, load = catalogue.available(), catalogue.load
    monkeypatch.setattr(catalogue, "available", lambda: {**available, "theirs": None})
    monkeypatch.setattr(catalogue, "load", lambda n: Harmless if n == "theirs" else load(n))

    def fail(when):
        def hook(method, subject):
            if when(method, subject):
                raise RuntimeError("out of order")

        monkeypatch.setattr(Harmless, "hook", staticmethod(hook))

    return fail


def busy_day(world):
    """Gangs, slices, a backlog in two queues, a preemption and a restart. All of it ends."""
    world.nodes(2, cpu=2, cards=1)
    world.queue("other")
    for index in range(5):
        queue = "other" if index == 3 else "default"
        world.job(f"low-{index}", 3, cpu=1, limits=vgpu(1000), runs_for=50, queue=queue)
    world.run(5).job("high", 3, cpu=1, priority=9, runs_for=10)
    for name in "abc":
        world.put(RESOURCE_QUOTAS, {"metadata": {"name": name}})
    for _ in range(3):
        world.run(40).restart()
    world.run(600)


def test_the_test_plugin_meets_every_protocol_that_a_tier_can_hold():
    every = [each for each in vars(protocols).values() if getattr(each, "_is_runtime_protocol", 0)]
    missed = [each for each in every if not isinstance(Harmless(None, None), each)]
    assert missed == [protocols.CardPolicy, protocols.NodeLimit, protocols.Cooldown]


CALLED_SELDOM = {"pins": [], "consents": [1]}


@pytest.mark.parametrize(
    ("method", "call"), [(m, call) for m in METHODS for call in CALLED_SELDOM.get(m, [1, 2, 3])]
)
def test_one_error_anywhere_leaves_no_trace_and_all_work_runs(fail, method, call):
    calls = []
    fail(lambda name, _: name == method and not calls.append(name) and len(calls) == call)
    world = FaultyWorld()
    world.after_step = lambda: world.bound() and checker.check_nothing_overcommitted(world)
    busy_day(world)
    assert len(world.errors) == 1
    assert [name for name, job in world.jobs.items() if not job.finished] == []
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


ABOUT_A_GROUP = """concerns check_pod score_pod track prepare arrange rank_group rank_pod refusal
objection approval"""


def is_of_the_bad_gang(subject):
    """Its last pod, so that the others are placed by then."""
    name = subject.pod.metadata.name if hasattr(subject, "pod") else getattr(subject, "key", "")
    return name in ("bad-2", "default/bad")


@pytest.mark.parametrize("method", ABOUT_A_GROUP.split())
def test_a_gang_is_rolled_back_whole_says_why_and_backs_off(fail, method):
    fail(lambda name, subject: name == method and is_of_the_bad_gang(subject))
    world = FaultyWorld()
    world.node(cpu=4)
    world.job("bad", 3, cpu=1)
    world.run(1).job("good", 4, cpu=1, runs_for=5)
    world.run(600)
    wait = world.wait("bad")
    assert world.jobs["good"].finished
    assert {bind.pod.group_key for bind in world.decided(Bind)} == {"default/good"}
    assert wait.cause is Cause.SCHEDULER_ERROR
    assert "plugin theirs failed on it (RuntimeError: out of order)" in wait.summary
    assert 10 <= len(world.errors) <= 20
    assert plugin_at_fault(world.engine.profile, world.errors[0]) == "theirs"
    assert world.engine.profile.trackers[-1].tracked == 0

    fail(lambda *_: False)
    assert world.run(61).running() == {"bad": 3}
    assert world.wait("bad") is None


@pytest.mark.parametrize("seed", range(10))
def test_errors_that_come_at_random_for_a_while_strand_nobody(fail, seed):
    rng, world = Random(seed), FaultyWorld(actions="preempt, reclaim")
    world.queue("guaranteed", guarantee={"resource": {"cpu": 1}})
    fail(lambda *_: world.elapsed < 100 and rng.random() < 0.1)
    for at in range(10, 100, 7):
        world.later(at, lambda: [world.delete(pod) for pod in world.pods()[:1] if not pod.finished])
    busy_day(world)
    assert [name for name, job in world.jobs.items() if not job.finished] == []


def test_a_tracker_that_fails_on_a_running_pod_is_told_again(fail):
    failures = [True]
    fail(lambda name, _: name == "track" and failures and failures.pop())
    world = FaultyWorld()
    world.node(cpu=1)
    pod = world.pod("theirs", cpu=1, nodeName="node-0", schedulerName="default-scheduler")
    assert world.engine.profile.trackers[-1].tracked == 1
    failures.append(True)
    world.end(pod)
    world.job("next", cpu=1)
    assert (world.run().running(), world.engine.profile.trackers[-1].tracked) == ({"next": 1}, 1)


def test_a_gpu_policy_that_fails_between_containers_leaks_no_slice(fail, monkeypatch):
    world = FaultyWorld()
    world.node(cards=2, protocol="hami")
    [policy] = [
        kind.policy for kind in world.engine.cluster.device_kinds if hasattr(kind, "policy")
    ]
    calls = []
    score = policy.score_cards

    def fails_second(*arguments):
        calls.append(arguments)
        return 1 / (len(calls) - 2) and score(*arguments)

    monkeypatch.setattr(policy, "score_cards", fails_second)
    container = {"resources": {"limits": {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 1000}}}
    world.job("two", containers=[{"name": name, **container} for name in "ab"], runs_for=1)
    world.run(10)
    assert (len(world.errors), bool(world.jobs["two"].finished)) == (1, True)
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


def test_a_record_that_cannot_be_stored_is_left_out(fail, monkeypatch):
    monkeypatch.setattr(Harmless, "record", lambda _: {"when": object()})
    world = FaultyWorld()
    world.node()
    world.job("j", cpu=1)
    assert (world.run().running(), "theirs" in world.records) == ({"j": 1}, False)


def test_a_filter_that_fails_as_a_gpu_model_without_quota_becomes_usable_strands_nobody(fail):
    world = FaultyWorld(actions="preempt")
    world.node("h", cards=2, card_type="H100")
    world.node("t", cards=1, card_type="T4", taints=["new:NoSchedule"])
    set_quota(world, "H100=1")
    for name in "ab":
        world.job(name, limits=vgpu())
    assert world.run(5).running() == {"a": 1}
    fail(lambda name, _: name == "check_shape" and world.elapsed < 20)
    world.node("t", cards=1, card_type="T4")
    assert world.run(120).running() == {"a": 1, "b": 1}
