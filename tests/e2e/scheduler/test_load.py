"""The plugins usage, rescheduling and tdm on the real control plane."""

import base64
import json
import shutil
from datetime import datetime, timedelta

import pytest

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, EVENTS
from pyroclast.api.waits import Cause
from scheduler.runtime.time_zone import local_time_zone
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler import load_sources
from tests.e2e.scheduler.looking import await_cause
from tests.scheduler.plugins.load.measured import measuring
from tests.scheduler.plugins.load.test_rescheduling import rescheduling
from tests.scheduler.world import conf

ZONE = "volcano.sh/revocable-zone"
OFTEN = {"interval": "200ms"}


def places(cluster, name):
    pods = (p for p in cluster.pods(name) if p.status.phase == "Running" and not p.terminating)
    return sorted(pod.spec.node_name for pod in pods)


def said(cluster, reason, namespace=None):
    where = namespace or cluster.namespace
    events = cluster.client.list(EVENTS, where, fieldSelector=f"reason={reason}")
    return " ".join(event.message for event in events)


def await_metric(cluster, line):
    cluster.eventually(lambda: line in cluster.metrics("scheduler"))


def test_custom_metrics_hold_a_job_until_its_node_cools_and_then_move_it(cluster, tmp_path):
    a, b = (f"{name}-{cluster.namespace}" for name in "ab")  # an earlier run's nodes are left alone
    cpu = {a: "810m", b: "900m"}
    load_sources.custom_metrics(cluster, tmp_path, cpu)
    for name in cpu:
        cluster.add_node(name, cpu=20)
    mover = rescheduling()
    mover["arguments"]["interval"] = "1s"
    source = {"type": "prometheus_adaptor", **OFTEN}
    cluster.use_scheduler_conf(measuring("usage", mover, actions="shuffle", metrics=source))
    await_metric(cluster, 'pyroclast_load_source_up{type="prometheus_adaptor"} 1')

    pods = task("main", 3, cpu=3, annotations={names.MOVABLE: "true"})
    cluster.create(job("job", pods, minAvailable=1))
    assert "over the threshold of 80% CPU use" in await_cause(cluster, "job", Cause.OVERLOADED)
    cpu[a] = "800m"
    cluster.eventually(lambda: places(cluster, "job"), [a, a, a])

    cpu |= {a: "900m", b: "100m"}
    cluster.eventually(lambda: places(cluster, "job"), [a, b, b])
    message = f"Moved (shuffle) because node {a} is over its target load. A place on node {b} is"
    cluster.eventually(lambda: message in said(cluster, "Moved"))
    assert 'pyroclast_moves_total{action="shuffle"} 0' not in cluster.metrics("scheduler")


def test_a_source_that_refuses_its_password_is_reported_and_the_password_is_not(cluster, tmp_path):
    secret, sent = "hunter2", []

    def refuse(request):
        sent.append(base64.b64decode(request.headers["Authorization"].split()[1]).decode())
        return 401, f"{secret} is wrong"

    source = {
        "type": "elasticsearch",
        "address": f"http://other:{secret}@127.0.0.1:{load_sources.serve(cluster, refuse)}",
        "elasticsearch.username": "me",
        "elasticsearch.password": f"{secret} /@:%\u00e9\u20ac",
    }
    cluster.add_node()
    cluster.use_scheduler_conf(measuring("usage", metrics=source))
    message = "the source elasticsearch answered with status 401"
    cluster.eventually(
        lambda: message in said(cluster, "MetricsUnavailable", names.SYSTEM_NAMESPACE)
    )
    await_metric(cluster, 'pyroclast_load_source_up{type="elasticsearch"} 0')
    assert set(sent) == {f"me:{source['elasticsearch.password']}"}

    def state():
        stored = cluster.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, "volcano-scheduler-state")
        return json.dumps(stored.data if stored else {})

    cluster.eventually(lambda: "elasticsearch" in state())
    file = tmp_path / "snapshot.json"
    assert invoke("pyroclast", "snapshot", "-k", cluster.sandbox.kubeconfig, file).code == 0
    events = cluster.client.list(EVENTS, names.SYSTEM_NAMESPACE)
    shown = state(), file.read_text(), cluster.metrics("scheduler"), cluster.logs.lines("scheduler")
    assert secret not in repr((shown, events))


def zone_open(start, end):
    """The hours count from now."""
    now = datetime.now(local_time_zone())
    window = "-".join(f"{now + timedelta(hours=hours):%H:%M}" for hours in (start, end))
    arguments = {"tdm.revocable-zone.lent": window, "tdm.evict.period": "1s"}
    return conf({"name": "tdm", "arguments": arguments}, actions="shuffle")


def test_a_closed_zone_empties_and_its_job_says_when_it_opens(cluster):
    cluster.add_node("lent", labels={ZONE: "lent"})
    cluster.use_scheduler_conf(zone_open(-2, 2))
    cluster.create(job("job", task("main", 2), annotations={ZONE: "*"}))
    cluster.eventually(lambda: places(cluster, "job"), ["lent", "lent"])

    cluster.use_scheduler_conf(zone_open(2, -2))
    assert "revocable zone lent, closed until" in await_cause(cluster, "job", Cause.ZONE_CLOSED)
    message = "Evicted (shuffle) because revocable zone lent is closed"
    cluster.eventually(lambda: message in said(cluster, "Evict"))
    assert places(cluster, "job") == []


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs prometheus on PATH")
def test_prometheus_tells_busy_nodes_from_idle_and_silent_ones(cluster, tmp_path):
    nodes = {"cpu": (95, 10, 0), "memory": (10, 81, 0), "idle": (5, 5, 0), "old": (99, 99, 360)}
    process, address = load_sources.prometheus(cluster, tmp_path, nodes)
    for name in (*nodes, "missing"):
        cluster.add_node(name, cpu=1)
    cluster.use_scheduler_conf(measuring("usage", metrics={"address": address, **OFTEN}))
    await_metric(cluster, 'pyroclast_load_unknown_nodes{type="prometheus"} 2')

    cluster.stop("scheduler")
    cluster.create(job("job", task("main", 5, cpu=1), minAvailable=1))
    cluster.restart("scheduler")
    cluster.eventually(lambda: places(cluster, "job"), ["idle", "missing", "old"])
    cluster.eventually(
        lambda: "fit now with nodes cpu and memory" in said(cluster, "FailedScheduling")
    )

    process.kill()
    cluster.eventually(lambda: len(places(cluster, "job")), 5)
    assert 'pyroclast_load_source_up{type="prometheus"} 0' in cluster.metrics("scheduler")
