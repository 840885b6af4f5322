"""The dashboard's queries and the alert rules, in a real Prometheus that scrapes the sandbox."""

import contextlib
import json
import math
import re
import time

import pytest
import urllib3
import yaml

from manifests import MONITORING_FILE
from manifests.source.monitoring import alerts, panels, stack
from pyroclast.api.job import JOBS
from sandbox import ports, programs
from sandbox.process import Process
from tests.e2e.harness.builders import job, task, vgpu
from tests.manifests.tools import by_name, pod_of
from tests.scheduler.world import conf

SCRAPED = {
    "admission": "volcano-admission",
    "controllers": "volcano-controller",
    "scheduler": "volcano-scheduler",
}
BRIEF = "Controllers' backlog"
"""A scrape seldom meets one."""


def settings(sandbox):
    def scrape(process):
        scheme, _, address = sandbox.process(process).record.url.partition("://")
        return {
            "job_name": SCRAPED[process],
            "scheme": scheme,
            "tls_config": {"ca_file": str(sandbox.state / "admission-ca.crt")},
            "static_configs": [{"targets": [address]}],
        }

    pace = {"scrape_interval": "1s", "evaluation_interval": "250ms"}
    return {"global": pace, "rule_files": ["alerts.yml"], "scrape_configs": [*map(scrape, SCRAPED)]}


@pytest.fixture
def prometheus(cluster, tmp_path):
    """Sends a request to a Prometheus with the manifest's flags, apart from its paths."""
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings(cluster.sandbox)))
    (tmp_path / "alerts.yml").write_text(json.dumps({"groups": alerts.groups()}))
    deployment = by_name(MONITORING_FILE.read_text())["Deployment/prometheus"]
    flags = [each for each in pod_of(deployment)["containers"][0]["args"] if "=/" not in each]
    flags += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def request(method, path, **options):
        try:
            return pool.request(method, f"http://{address}{path}", **options)
        except urllib3.exceptions.HTTPError as error:
            raise AssertionError(server.log_tail()) from error

    with contextlib.ExitStack() as held, urllib3.PoolManager(retries=False) as pool:
        address = f"{ports.HOST}:{ports.reserve(held)}"
        server = Process("prometheus", tmp_path, tmp_path)
        server.define([str(programs.tool("prometheus")), f"--web.listen-address={address}", *flags])
        server.start()
        held.callback(server.stop)
        yield request


@pytest.fixture
def query(prometheus):
    def ask(expression):
        answer = prometheus("GET", "/api/v1/query", fields={"query": expression})
        assert answer.status == 200, answer.data
        found = answer.json()["data"]["result"]
        return [each["metric"] for each in found if not math.isnan(float(each["value"][1]))]

    return ask


def test_prometheus_takes_no_orders(cluster, prometheus):
    cluster.eventually(lambda: prometheus("GET", "/-/ready").status, 200)
    for path in ("/-/quit", "/-/reload", "/api/v1/admin/tsdb/delete_series", "/api/v1/write"):
        answer = prometheus("POST", path)
        assert answer.status >= 400
        assert re.search("disabled|not enabled|needs to be enabled", answer.data.decode())


def test_applying_over_an_open_grafana_closes_it_and_ends_its_pod(cluster):
    def pods():
        return [pod.spec for pod in cluster.pods() if not pod.terminating]

    cluster.kubectl("create", "deployment", "grafana", "--image=grafana/grafana")
    cluster.kubectl("expose", "deployment", "grafana", "--type=NodePort", "--port=3000")
    cluster.eventually(lambda: [spec.init_containers for spec in pods()], [[]])

    objects = by_name(MONITORING_FILE.read_text().replace(stack.NAMESPACE, cluster.namespace))
    ours = [body for name, body in objects.items() if name.endswith(("/grafana", "-namespace"))]
    cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(ours))

    assert (
        cluster.kubectl("get", "service/grafana", "-ojsonpath={.spec.type}").stdout == "ClusterIP"
    )
    cluster.eventually(lambda: [len(spec.init_containers) for spec in pods()], [1])


def drawn(prometheus, target):
    """The finite values of a panel's query over the last minutes, asked for as Grafana does."""
    now = time.time()
    fields = {"query": target["expr"], "start": now - 300, "end": now, "step": 1}
    answer = prometheus("GET", "/api/v1/query_range", fields=fields)
    assert answer.status == 200, answer.data
    lines = answer.json()["data"]["result"]
    in_legend = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
    assert all(line["metric"].keys() == in_legend for line in lines), (target, lines)
    values = (float(value) for line in lines for _, value in line["values"])
    return list(filter(math.isfinite, values))


def test_every_line_of_every_panel_rises_above_zero_in_a_busy_cluster(cluster, prometheus, query):
    def gpus(name, count, **spec):
        pods = task(replicas=count, cpu=1, memory="1Gi", limits=vgpu(600))
        return job(name, pods, queue="panels", **spec)

    cluster.use_scheduler_conf(conf(actions="preempt", claimAfter="1s"))
    cluster.add_node(cards=2, card_memory=1000)
    cluster.add_priority_class("high", 100)
    cluster.add_queue("panels")
    cluster.create(job("no-gpus", task(cpu=1)))
    cluster.eventually(lambda: len(query("up == 1")), 3)
    cluster.create(gpus("evicted", 2))
    cluster.await_phase(JOBS, "evicted", "Running")
    charged = 'pyroclast_usage_gpu_seconds_total{queue_name="panels"} > 0'
    cluster.eventually(lambda: query(charged), timeout=90)
    cluster.create(gpus("urgent", 1, priorityClassName="high"))
    cluster.await_phase(JOBS, "urgent", "Running")

    def flat_lines():
        """A labelled series is born with its first count, so a rate needs later ones."""
        cluster.create(job("reviewed"), dryRun="All")
        return [
            (panel["title"], target["legendFormat"])
            for panel in panels.dashboard()["panels"]
            for target in panel["targets"]
            if not (values := drawn(prometheus, target))
            or (max(values) <= 0 and panel["title"] != BRIEF)
        ]

    cluster.eventually(flat_lines, [], timeout=90)


def test_every_alert_answers_to_its_fault(cluster, query):
    def raised():
        return {each["alertname"].removeprefix("Pyroclast") for each in query("ALERTS")}

    cluster.add_node(cards=2, card_memory=1000)
    cluster.eventually(lambda: len(query("up == 1")), 3)
    cluster.eventually(raised, set())

    cluster.create(job("halves", task(replicas=2, cpu=1, memory="1Gi", limits=vgpu(600))))
    cluster.await_phase(JOBS, "halves", "Running")
    cluster.create(job("in-pieces", task(limits=vgpu(700))))
    cluster.create(job("too-big", task(cpu=1000)))

    cluster.use_scheduler_conf(conf("gagn"))
    cluster.use_scheduler_conf("tiers: 7", wait=False)
    warnings = {
        "CardsFragmented",
        "WorkCannotStart",
        "ConfigurationRefused",
        "ConfigurationIgnored",
    }
    cluster.eventually(raised, warnings)

    for process in SCRAPED:
        cluster.stop(process)
    outages = {"NoScheduler", "NoControllers", "NoWebhook"}
    cluster.eventually(raised, outages)
    assert len(warnings | outages) == len(alerts.ALERTS)
