"""Reservations, backfill, strict order and Spark's way of starting, on the real control plane."""

from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from sandbox.nodes import keys
from tests.e2e.harness.builders import job, pod, pod_group, task
from tests.e2e.scheduler.looking import await_cause, running, told
from tests.scheduler.world import conf


def test_at_its_sla_a_gang_reserves_its_queues_quota_and_only_short_jobs_backfill(cluster):
    cluster.use_scheduler_conf(conf("sla", claimAfter="1h"))
    cluster.add_node()
    cluster.add_queue("q", capability={"cpu": 3})
    cluster.create(job("first", task(cpu=1), queue="q", runningEstimate="1h"))
    cluster.await_phase(JOBS, "first", "Running")
    agreed = {"sla-waiting-time": "1s"}
    cluster.create(job("gang", task("main", 3, cpu=1), queue="q", annotations=agreed))
    cluster.eventually(lambda: (wait := told(cluster, "gang")) and "reserved" in wait.message)
    cluster.create(job("long", task(cpu=1), queue="q", runningEstimate="2h"))
    cluster.create(job("short", task(cpu=2), queue="q", runningEstimate="10m"))
    cluster.eventually(lambda: running(cluster), {"first": 1, "short": 1})
    await_cause(cluster, "long", Cause.QUEUE_LIMIT)
    for name in ("short", "first"):
        cluster.finish(f"{name}-main-0")
    cluster.eventually(lambda: running(cluster), {"gang": 3})


def test_a_gang_collects_a_node_that_comes_free_and_then_those_of_a_gang_that_ends(cluster):
    cluster.use_scheduler_conf(conf(claimAfter="1s"))
    for index in range(6):
        cluster.add_node(f"node-{index}", cpu=1)
    expected = {}
    for name, pods in (("oldest", 1), ("ending", 2), ("youngest", 3)):
        # The youngest gang is declared to end first, so the reservation waits for its nodes.
        declared = {"runningEstimate": "1h"} if name == "youngest" else {}
        cluster.create(job(name, task("main", pods, cpu=1), **declared))
        expected[name] = pods
        cluster.eventually(lambda: running(cluster), expected)
    cluster.create(job("gang", task("main", 3, cpu=1)))
    cluster.eventually(lambda: (wait := told(cluster, "gang")) and "reserved" in wait.message)
    cluster.create(job("single", task(cpu=1)))
    await_cause(cluster, "single", Cause.CLUSTER_FULL)

    cluster.finish("oldest-main-0")
    assert "gang" in await_cause(cluster, "single", Cause.ROOM_HELD)
    for index in range(2):
        cluster.finish(f"ending-main-{index}")
        cluster.await_phase(PODS, f"ending-main-{index}", "Succeeded")
    cluster.eventually(lambda: running(cluster), {"youngest": 3, "gang": 3})


def test_a_fifo_queue_lets_nothing_pass_its_first(cluster):
    cluster.add_node(cpu=2)
    cluster.add_queue("strict", dequeueStrategy="fifo")
    cluster.create(job("large", task(cpu=3), queue="strict"))
    await_cause(cluster, "large", Cause.NEVER_FITS)
    cluster.create(job("small", task(cpu=1), queue="strict"))
    assert "first in, first out" in await_cause(cluster, "small", Cause.IN_LINE)
    cluster.client.delete(JOBS, cluster.get(JOBS, "large"))
    cluster.eventually(lambda: running(cluster), {"small": 1})


def test_thirty_spark_drivers_leave_resources_for_their_executors(cluster):
    cluster.add_node(cpu=10)
    apps = [f"app{index}" for index in range(30)]
    for app in apps:
        cluster.create(pod_group(app, minResources={"cpu": 3}))
        cluster.create(pod(f"{app}-driver", group=app, cpu=1))
    begun, ended = set(), set()

    def play_the_drivers():
        counts = running(cluster)
        for app, pods in counts.items():
            if app not in begun:
                begun.add(app)
                cluster.create(pod(f"{app}-executor", group=app, cpu=2))
            elif pods == 2 and app not in ended:
                ended.add(app)
                for role in ("executor", "driver"):
                    cluster.annotate(PODS, f"{app}-{role}", {keys.EXIT_NOW: "0"})
        return len(ended)

    cluster.eventually(play_the_drivers, 30, timeout=120)
    cluster.eventually(lambda: list(cluster.phases().values()), ["Succeeded"] * 60)
