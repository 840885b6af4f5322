"""The dashboard's queries and the alert rules, in a real Prometheus that scrapes the sandbox."""

import contextlib
import json
import math

import pytest
import urllib3

from manifests.source.monitoring import alerts, panels
from pyroclast.api.job import JOBS
from sandbox import ports, programs
from sandbox.process import Process
from tests.e2e.harness.builders import job, task, vgpu

SCRAPED = {
    "admission": "volcano-admission",
    "controllers": "volcano-controller",
    "scheduler": "volcano-scheduler",
}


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
def query(cluster, tmp_path):
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings(cluster.sandbox)))
    (tmp_path / "alerts.yml").write_text(json.dumps({"groups": alerts.groups()}))

    def ask(expression):
        try:
            answer = pool.request(
                "GET", f"http://{address}/api/v1/query", fields={"query": expression}
            )
        except urllib3.exceptions.HTTPError as error:
            raise AssertionError(prometheus.log_tail()) from error
        assert answer.status == 200, answer.data
        found = answer.json()["data"]["result"]
        return [each["metric"] for each in found if not math.isnan(float(each["value"][1]))]

    with contextlib.ExitStack() as held, urllib3.PoolManager(retries=False) as pool:
        address = f"{ports.HOST}:{ports.reserve(held)}"
        prometheus = Process("prometheus", tmp_path, tmp_path)
        prometheus.define([str(programs.tool("prometheus")), f"--web.listen-address={address}"])
        prometheus.start()
        held.callback(prometheus.stop)
        yield ask


def test_every_panel_shows_data_and_every_alert_answers_to_its_fault(cluster, query):
    def raised():
        return {each["alertname"].removeprefix("Pyroclast") for each in query("ALERTS")}

    queries = [t["expr"] for panel in panels.dashboard()["panels"] for t in panel["targets"]]
    cluster.add_node(cards=2, card_memory=1000)
    cluster.eventually(lambda: len(query("up == 1")), 3)
    cluster.eventually(raised, set())

    cluster.create(job("halves", task(replicas=2, cpu=1, memory="1Gi", limits=vgpu(600))))
    cluster.await_phase(JOBS, "halves", "Running")
    cluster.create(job("in-pieces", task(limits=vgpu(700))))
    cluster.create(job("too-big", task(cpu=1000)))

    def empty_panels():
        """A labelled series is born with its first count, so a rate needs later ones."""
        cluster.create(job("reviewed"), dryRun="All")
        return [each for each in queries if not query(each)]

    cluster.eventually(empty_panels, [])

    cluster.use_scheduler_conf("tiers: 7", wait=False)
    warnings = {"CardsFragmented", "WorkCannotStart", "ConfigurationRefused"}
    cluster.eventually(raised, warnings)

    for process in SCRAPED:
        cluster.stop(process)
    outages = {"NoScheduler", "NoControllers", "NoWebhook"}
    cluster.eventually(raised, outages)
    assert len(warnings | outages) == len(alerts.ALERTS)
