"""The gate that hides a pod from autoscalers until its queue has room for it."""

import pytest
from msgspec.structs import replace

from pyroclast.api import policy
from pyroclast.api.pod import PODS
from pyroclast.api.queue_gate import GATE
from pyroclast.api.waits import Cause
from scheduler.config.flags import Flags
from scheduler.runtime.conditions import pod_status
from tests.scheduler.world import World, conf

GATED = {"annotations": {GATE: "true"}, "schedulingGates": [{"name": GATE}]}
NOWHERE = {"nodeSelector": {"pool": "new"}}
CAPACITY = conf("capacity", without=["proportion"])


def world(configuration=CAPACITY, limit=1, cpu=8):
    w = World(configuration, flags=Flags(queue_gates=True))
    w.node(cpu=cpu)
    w.queue("team", capability={"cpu": limit})
    return w


def gated(w):
    return sorted(pod.metadata.name for pod in w.pods() if pod.spec.scheduling_gates)


def test_a_gang_that_fits_loses_its_gates_and_runs():
    w = world(limit=2)
    w.job("gang", 2, queue="team", cpu=1, **GATED)
    assert w.run(1).running() == {"gang": 2}


@pytest.mark.parametrize("groups", [("a", "b"), ("a", "a")], ids=["two groups", "one group"])
@pytest.mark.parametrize("configuration", [CAPACITY, conf()], ids=["capacity", "proportion"])
def test_a_pod_that_waits_for_a_node_keeps_its_quota_also_after_a_restart(groups, configuration):
    w = world(configuration)
    for name in set(groups):
        w.group(name, queue="team")
    w.pod("first", group=groups[0], cpu=1, **GATED, **NOWHERE)
    w.run(1).pod("second", group=groups[1], cpu=1, **GATED)
    assert (gated(w.run(60)), w.bound()) == (["second"], {})
    w.restart()
    assert (gated(w.run(60)), w.bound()) == (["second"], {})
    w.delete("first")
    assert list(w.run(1).bound()) == ["second"]


def test_the_kept_quota_goes_to_its_pod_when_the_node_comes_and_the_other_says_why_it_waits():
    w = world()
    w.job("first", queue="team", cpu=1, **GATED, **NOWHERE)
    w.run(1).job("second", queue="team", priority=9, cpu=1, **GATED)
    wait = w.run(5).wait("second")
    assert wait.cause is Cause.QUEUE_LIMIT
    assert "1 is kept for pods that wait for new nodes" in wait.summary
    w.node("new", cpu=1, labels={"pool": "new"})
    assert w.run(1).running() == {"first": 1}


@pytest.mark.parametrize(("configuration", "runs"), [(CAPACITY, {}), (conf(), {"plain": 1})])
def test_only_capacity_keeps_the_quota_from_pods_without_a_gate(configuration, runs):
    w = world(configuration)
    w.job("first", queue="team", cpu=1, **GATED, **NOWHERE)
    w.run(1).job("plain", queue="team", cpu=1)
    assert w.run(60).running() == runs


def test_in_a_full_cluster_gates_are_lifted_up_to_the_limit_and_then_as_quota_is_freed():
    w = world(limit=6, cpu=2)
    w.job("runs", queue="team", cpu=2)
    w.run(1).group("service", queue="team")
    for index in range(9):
        w.pod(f"pod-{index}", group="service", cpu=1, **GATED, **NOWHERE)
    assert len(gated(w.run(5))) == 5
    w.finish("runs")
    assert len(gated(w.run(5))) == 3


def test_a_gate_is_lifted_when_the_limit_is_raised_although_no_node_is_free():
    w = world(limit=2, cpu=2)
    w.job("runs", queue="team", cpu=2)
    w.run(1).group("next", queue="team")
    w.pod("pod", group="next", cpu=2, **GATED)
    assert gated(w.run(5)) == ["pod"]
    status = w.engine.status("default/next")
    (condition,) = pod_status(w.get("pod"), status, None, w.now)["conditions"]
    assert condition["reason"] == "SchedulingGated"
    assert "Queue team is limited to 2 CPUs" in condition["message"]
    w.queue("team", capability={"cpu": 4})
    assert gated(w.run(5)) == []


def test_a_per_user_limit_counts_the_ungated_pods_too():
    w = world(cpu=1)
    w.queue("team", annotations={policy.PER_USER: "cpu=4"})
    for index in range(4):
        w.job(f"job-{index}", queue="team", user="ada", cpu=2, **GATED)
    w.run(30)
    assert len(w.pods()) - len(gated(w)) == 2


def test_another_gate_keeps_both_on_and_a_pod_without_the_annotation_keeps_its_own():
    w = world(limit=4)
    w.group("group", queue="team")
    gates = [{"name": "example.com/other"}, {"name": GATE}]
    w.pod("two", group="group", cpu=1, annotations={GATE: "true"}, schedulingGates=gates)
    w.pod("unasked", group="group", cpu=1, schedulingGates=gates[1:])
    assert gated(w.run(10)) == ["two", "unasked"]
    two = w.get("two")
    w.put(
        PODS, replace(two, spec=replace(two.spec, scheduling_gates=two.spec.scheduling_gates[1:]))
    )
    assert (gated(w.run(1)), list(w.bound())) == (["unasked"], ["two"])


def test_without_the_feature_gate_the_scheduler_lifts_nothing():
    w = World()
    w.node(cpu=8)
    w.job("job", cpu=1, **GATED)
    assert gated(w.run(30)) == ["job-0"]
    assert "scheduling gates" in w.wait("job").summary
