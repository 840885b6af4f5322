"""`monitoring.yaml`'s Prometheus, as a real container, finds the installation by itself."""

import json

from manifests.source.monitoring.stack import NAMESPACE

QUERY = f"/api/v1/namespaces/{NAMESPACE}/services/prometheus:9090/proxy/api/v1/query?query=up"


def test_prometheus_scrapes_all_three_processes(installed):
    def scraped():
        series = json.loads(installed.kubectl("get", "--raw", QUERY))["data"]["result"]
        return {each["metric"]["job"] for each in series if each["value"][1] == "1"}

    installed.eventually(scraped, {"volcano-admission", "volcano-controller", "volcano-scheduler"})
