"""Preemption and reclaim on the real control plane."""

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.scheduler_state import VICTIMS, config_map_name, decode_records
from pyroclast.api.waits import Cause
from scheduler.plugins.pdb import BUDGETS
from tests.e2e.harness.builders import job, task, vgpu
from tests.e2e.scheduler.looking import await_cause, running
from tests.scheduler.world import conf

GPU = "nvidia.com/gpu"


def elastic(name, replicas, queue="default", **options):
    return job(name, task("main", replicas, fields={"minAvailable": 1}, **options), queue=queue)


def evictions(history):
    pods = (pod for _, pod in history.changes if pod.condition("DisruptionTarget"))
    return {pod.metadata.uid: pod.condition("DisruptionTarget").message for pod in pods}


def test_q3_q6_preemption_under_a_cap_tells_the_victim_and_its_job_stops_running(cluster):
    cluster.use_scheduler_conf(conf(actions="preempt"))
    cluster.add_node(resources={GPU: 8})
    cluster.add_queue("q", capability={GPU: 3})
    cluster.add_priority_class("high", 100)
    pods = cluster.watch(PODS)
    cluster.create(job("low", task(limits={GPU: 2}), queue="q"))
    cluster.await_phase(JOBS, "low", "Running")
    cluster.create(job("high", task(limits={GPU: 2}), queue="q", priorityClassName="high"))
    cluster.eventually(lambda: cluster.phases(JOBS), {"low": "Pending", "high": "Running"})
    await_cause(cluster, "low", Cause.QUEUE_LIMIT)
    told = "Evicted (preempt) for Job high of queue q"
    assert list(evictions(pods).values()) == [told]
    name = config_map_name(names.SCHEDULER_NAME)
    stored = VICTIMS.read(
        decode_records(cluster.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, name))
    )
    assert [
        each.times for key, each in stored.items() if key.startswith(f"{cluster.namespace}/")
    ] == [1]
    assert "volcano_pod_preemption_victims 1.0" in cluster.metrics("scheduler")
    cluster.eventually(lambda: told in [event.message for event in cluster.events("low-main-0")])
    for state in pods.states():
        assert sum(bool(pod.spec.node_name) and not pod.finished for pod in state.values()) <= 1


def test_q5_reclaimed_slices_wait_for_their_gang_through_a_restart(cluster):
    cluster.use_scheduler_conf(conf(actions="reclaim"))
    for name in ("a", "b"):
        cluster.add_node(f"node-{name}", cards=1)
        cluster.add_queue(name)
    pods = cluster.watch(PODS)
    cluster.create(elastic("a", 7, "a", limits=vgpu(4096), terminate_for="10m"))
    cluster.eventually(lambda: running(cluster), {"a": 7})
    cluster.create(job("b", task("main", 3, limits=vgpu(4096)), queue="b"))
    await_cause(cluster, "b", Cause.EVICTING)
    cluster.eventually(lambda: all(pod.status.nominated_node_name for pod in cluster.pods("b")))
    cluster.restart("scheduler")
    cluster.eventually(lambda: running(cluster), {"a": 5})
    for victim in [pod for pod in cluster.pods("a") if pod.terminating]:
        cluster.finish(victim)
    cluster.eventually(lambda: running(cluster), {"a": 5, "b": 3})
    assert len(evictions(pods)) == 2


def test_a_real_disruption_budget_bounds_preemption(cluster):
    cluster.use_scheduler_conf(conf(actions="preempt"))
    cluster.add_node(cpu=3)
    cluster.add_priority_class("high", 100)
    cluster.create(elastic("low", 3, cpu=1, labels={"app": "low"}))
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "low"}}}
    cluster.create({"metadata": {"name": "keep-two"}, "spec": spec}, BUDGETS)
    cluster.defer(cluster.client.delete, BUDGETS, cluster.get(BUDGETS, "keep-two"))
    cluster.eventually(lambda: cluster.get(BUDGETS, "keep-two").status.disruptions_allowed, 1)
    cluster.create(job("first", task(cpu=1), priorityClassName="high"))
    cluster.eventually(lambda: running(cluster), {"low": 2, "first": 1})
    cluster.create(job("second", task(cpu=1), priorityClassName="high"))
    await_cause(cluster, "second", Cause.CLUSTER_FULL)
    assert running(cluster) == {"low": 2, "first": 1}
