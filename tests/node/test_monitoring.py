"""The pods of `monitoring.yaml`, as real containers."""

import json

from manifests import MONITORING_FILE
from manifests.source.monitoring import alerts, grafana
from manifests.source.monitoring.stack import NAMESPACE
from tests.manifests.tools import by_name, pod_of

API = f"/api/v1/namespaces/{NAMESPACE}/services/prometheus:9090/proxy/api/v1"


def test_prometheus_scrapes_all_three_processes(installed):
    def scraped():
        series = json.loads(installed.kubectl("get", "--raw", f"{API}/query?query=up"))["data"][
            "result"
        ]
        return {each["metric"]["job"] for each in series if each["value"][1] == "1"}

    installed.eventually(scraped, {"volcano-admission", "volcano-controller", "volcano-scheduler"})


def test_every_rule_is_evaluated_and_a_healthy_installation_raises_none(installed):
    def states():
        groups = json.loads(installed.kubectl("get", "--raw", f"{API}/rules"))["data"]["groups"]
        return {
            rule["name"]: (rule["health"], rule["state"]) for g in groups for rule in g["rules"]
        }

    installed.eventually(states, {alert.name: ("ok", "inactive") for alert in alerts.ALERTS})


def test_the_grafana_pod_finds_its_settings_and_the_password_that_they_name(installed):
    """The node has no image of Grafana, so a shell looks in its place."""
    objects = by_name(MONITORING_FILE.read_text())
    pod = pod_of(objects["Deployment/grafana"]) | {"restartPolicy": "Never"}
    for container in (*pod["initContainers"], *pod["containers"]):
        container["image"] = pod_of(objects["Deployment/prometheus"])["containers"][0]["image"]
    files = ["/etc/grafana/grafana.ini", f"{grafana.DATA_FOLDER}/{grafana.PASSWORD_FILE}"]
    pod["containers"][0]["command"] = ["cat", *files]
    body = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "look"}, "spec": pod}

    def kubectl(*arguments, **options):
        return installed.kubectl("-n", NAMESPACE, *arguments, **options)

    kubectl("create", "-f", "-", stdin=json.dumps(body))
    installed.eventually(
        lambda: kubectl("get", "pod/look", "-ojsonpath={.status.phase}"), "Succeeded"
    )
    settings, _, password = kubectl("logs", "look", "-c", "grafana").strip().rpartition("\n")
    assert (settings, len(password)) == (grafana.SETTINGS.strip(), 32)
