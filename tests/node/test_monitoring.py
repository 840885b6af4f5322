"""`monitoring.yaml`'s Prometheus, as a real container, finds the installation by itself."""

import json
import shutil

from manifests import MONITORING_FILE
from manifests.source.monitoring.stack import NAMESPACE
from sandbox import programs
from sandbox.real import images, node
from tests.manifests.tools import by_name, pod_of

QUERY = f"/api/v1/namespaces/{NAMESPACE}/services/prometheus:9090/proxy/api/v1/query?query=up"


def test_prometheus_scrapes_all_three_processes(installed, tmp_path):
    deployment = by_name(MONITORING_FILE.read_text())["Deployment/prometheus"]
    tag, root = pod_of(deployment)["containers"][0]["image"], tmp_path / "root"
    images.add_busybox(root)
    shutil.copy(programs.tool("prometheus"), root / "bin")
    images.write_archive(tmp_path / "image.tar", tag, root, entrypoint=["/bin/prometheus"])
    node.load(installed.sandbox, tmp_path / "image.tar")

    def scraped():
        series = json.loads(installed.kubectl("get", "--raw", QUERY))["data"]["result"]
        return {each["metric"]["job"] for each in series if each["value"][1] == "1"}

    installed.kubectl("apply", "-f", MONITORING_FILE)

    installed.eventually(scraped, {"volcano-admission", "volcano-controller", "volcano-scheduler"})
