"""Spark's own `spark-submit`, set up as in docs/researchers/operators.md."""

import os
import subprocess

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from sandbox.real import node
from tests.e2e.examples.seen import EXAMPLES
from tests.operators import peers, spark

_STEP = "org.apache.spark.deploy.k8s.features.VolcanoFeatureStep"
SETTINGS = {
    "spark.kubernetes.scheduler.name": "volcano",
    "spark.kubernetes.driver.pod.featureSteps": _STEP,
    "spark.kubernetes.executor.pod.featureSteps": _STEP,
    "spark.kubernetes.submission.waitAppCompletion": "false",
    "spark.executor.instances": 2,
    **{f"spark.kubernetes.{role}.request.cores": "500m" for role in ("driver", "executor")},
    **{f"spark.{role}.memory": "640m" for role in ("driver", "executor")},
}
TEMPLATE = {
    "spark.kubernetes.scheduler.volcano.podGroupTemplateFile": EXAMPLES / "spark-podgroup.yaml"
}
NO_ROOM = (Cause.CLUSTER_FULL, Cause.PROMISED, Cause.IN_LINE)


@pytest.fixture(scope="module", autouse=True)
def spark_submit():
    return peers.named("PYROCLAST_SPARK_SUBMIT", "the spark-submit of a Spark built with Volcano")


@pytest.fixture(scope="module")
def image():
    return spark.image()


@pytest.fixture
def submit(spark_submit, cluster):
    """Submits Spark's pi.py, and returns the name of its PodGroup."""

    def run(name, settings, tag="spark"):
        settings = SETTINGS | settings
        settings["spark.kubernetes.namespace"] = cluster.namespace
        settings["spark.kubernetes.driver.pod.name"] = name
        settings["spark.kubernetes.container.image"] = tag
        command = [
            str(spark_submit),
            f"--master=k8s://{cluster.sandbox.process('apiserver').record.url}",
            "--deploy-mode=cluster",
            *(f"--conf={key}={value}" for key, value in settings.items()),
            "local:///opt/spark/examples/src/main/python/pi.py",
        ]
        env = {key: os.environ[key] for key in ("PATH", "JAVA_HOME") if key in os.environ}
        env["KUBECONFIG"] = str(cluster.sandbox.kubeconfig)
        env["SPARK_HOME"] = str(spark_submit.parents[1])
        env["SPARK_LOCAL_IP"] = "127.0.0.1"
        command = node.in_network(cluster.sandbox, command)
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return cluster.get(PODS, name).group_key.partition("/")[2]

    return run


def test_a_driver_waits_for_room_for_its_executors_until_the_first_has_finished(cluster, submit):
    cluster.add_node(cpu=2)
    first = submit("first", TEMPLATE)
    cluster.await_running(first, 1)
    second = submit("second", TEMPLATE)
    cluster.await_refusal(second, *NO_ROOM)

    cluster.finish("first")

    cluster.await_running(second, 1)
    cluster.await_phase(POD_GROUPS, first, "Completed")
    cluster.kubectl("delete", "pod/first")
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), {second: "Running"})


def test_a_driver_with_no_template_runs_in_the_default_queue(cluster, submit):
    cluster.add_node()

    group = submit("plain", {})

    assert cluster.await_phase(POD_GROUPS, group, "Running").queue == "default"


def test_pi_is_computed_by_executors_in_the_drivers_group(image, cluster, submit):
    cluster.use_real_node(image)
    spark.allow_executors(cluster, "default")
    history = cluster.watch(PODS)

    group = submit("pi", TEMPLATE, spark.tag_of(image))

    spark.await_pi(cluster, "pi", group, history)
    cluster.await_phase(POD_GROUPS, group, "Completed")
    cluster.await_cpu("default", 0)
