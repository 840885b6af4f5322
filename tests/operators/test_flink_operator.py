"""Apache's unmodified Flink operator. It makes no PodGroups, so its pods join one of the user's."""

import pytest

from pyroclast.api import names
from pyroclast.api.waits import Cause
from sandbox.real import node
from tests.e2e.harness.builders import pod_group
from tests.frameworks.recipe import Recipe
from tests.operators import peers

JAVA = Recipe("java:17", debian=("openjdk-17-jre-headless",))
MAIN = "org.apache.flink.kubernetes.operator.FlinkOperator"


@pytest.fixture(scope="module", autouse=True)
def flink_operator(request):
    jars = peers.named("PYROCLAST_FLINK_OPERATOR", "a folder of the Flink operator's jars")
    chart = peers.named("PYROCLAST_FLINK_OPERATOR_CHART", "its helm/flink-kubernetes-operator")
    sandbox = request.getfixturevalue("sandbox")
    node.load(sandbox, JAVA.archive())

    def prepare(_, pod):
        (container,) = pod["containers"]
        command = ["java", "$(LOG_CONFIG)", "--class-path=/jars/*", MAIN]
        container |= {"image": JAVA.tag, "command": command}
        container["volumeMounts"].append({"name": "jars", "mountPath": "/jars"})
        pod["volumes"].append({"name": "jars", "hostPath": {"path": str(jars)}})

    without_webhook = "--set=webhook.create=false"  # it needs cert-manager
    peers.install_chart(sandbox, chart, "flink", "flink", without_webhook, prepare=prepare)


def add_session(cluster, name):
    """A JobManager and two TaskManagers, of one CPU each."""
    cluster.create(pod_group(name, 3, queue="streams"))
    resources = {"resource": {"cpu": 1, "memory": "2048m"}}
    spec = {
        "mode": "standalone",
        "image": "flink:1.17",
        "flinkVersion": "v1_17",
        "serviceAccount": "default",
        "jobManager": resources,
        "taskManager": resources | {"replicas": 2},
        "podTemplate": {
            "metadata": {"annotations": {names.GROUP_NAME: name}},
            "spec": {"schedulerName": names.SCHEDULER_NAME},
        },
    }
    kind = {"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment"}
    cluster.apply(kind | {"metadata": {"name": name}, "spec": spec})
    cluster.eventually(lambda: len(cluster.members(name)), 3)


def test_a_standalone_cluster_starts_whole_and_gives_its_quota_to_the_next(cluster):
    cluster.add_node(cpu=2)
    cluster.add_queue("streams", capability={"cpu": 4})
    add_session(cluster, "first")
    cluster.await_refusal("first", Cause.NEVER_FITS)
    assert Cause.NEVER_FITS in cluster.why("first")

    cluster.add_node("node-1")
    cluster.await_running("first", 3)
    add_session(cluster, "second")
    cluster.await_refusal("second", Cause.QUEUE_LIMIT)

    cluster.kubectl("delete", "flinkdeployment/first")
    cluster.await_running("second", 3)
    cluster.kubectl("delete", "flinkdeployment/second")
    cluster.await_cpu("streams", 0)
