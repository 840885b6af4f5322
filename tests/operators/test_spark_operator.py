"""The unmodified Spark Operator, from its chart with batch scheduling on."""

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from sandbox.real import node
from sandbox.real.settings import NODE_NAME
from tests.operators import peers, spark
from tests.operators.cluster import example

APPLICATION = "spark-application.yaml"
ACCOUNT = "spark-operator-spark"
SPARK_USER = 185


@pytest.fixture(scope="module", autouse=True)
def spark_operator(request):
    program = peers.named("PYROCLAST_SPARK_OPERATOR", "the Spark Operator, statically linked")
    chart = peers.named("PYROCLAST_SPARK_OPERATOR_CHART", "its charts/spark-operator-chart")
    image = spark.image()
    sandbox = request.getfixturevalue("sandbox")
    node.load(sandbox, image)

    def prepare(_, pod):
        """The operator runs `spark-submit`, so its image is Spark's with the program added."""
        (container,) = pod["containers"]
        container |= {"image": spark.tag_of(image), "command": ["/operator"]}
        container["volumeMounts"].append({"name": "program", "mountPath": "/operator"})
        pod["volumes"].append({"name": "program", "hostPath": {"path": str(program)}})
        pod["securityContext"]["runAsUser"] = SPARK_USER

    peers.install_chart(
        sandbox, chart, "spark-operator", "spark-operator",
        "--set=webhook.enable=true,controller.batchScheduler.enable=true",
        '--set-json=spark.jobNamespaces=[""]',
        prepare=prepare,
    )  # fmt: skip


@pytest.fixture
def cluster(cluster):
    cluster.kubectl("create", "serviceaccount", ACCOUNT)
    cluster.add_queue("spark", capability={"cpu": 2})
    return cluster


@pytest.fixture
def contended(cluster):
    """One driver runs. A second waits, though the queue has room for it without its executors."""
    cluster.add_node()
    cluster.apply_when_served(example(APPLICATION, "first"))
    cluster.await_running("spark-first-pg", 1)
    cluster.apply(example(APPLICATION, "second"))
    cluster.eventually(lambda: cluster.members("spark-second-pg"))
    cluster.await_refusal("spark-second-pg", Cause.QUEUE_LIMIT)
    return cluster


def await_state(cluster, name, state):
    shown = ("get", f"sparkapplication/{name}", "-o=jsonpath={.status.applicationState.state}")
    cluster.eventually(lambda: cluster.kubectl(*shown).stdout, state)


def test_a_driver_waits_until_the_cluster_has_room_for_the_operators_own_sum(cluster):
    """That sum reads Spark's `640m` of memory as Kubernetes would, as a fraction of a byte."""
    cluster.add_node(cpu="1500m")
    application = example(APPLICATION, "summed")
    del application["spec"]["batchSchedulerOptions"]["resources"]
    application["spec"]["driver"]["cores"] = 1
    cluster.apply_when_served(application)
    cluster.eventually(lambda: cluster.members("spark-summed-pg"))
    cluster.await_refusal("spark-summed-pg", Cause.NEVER_FITS)
    assert Cause.NEVER_FITS in cluster.why("summed")
    needs = cluster.raw(POD_GROUPS, "spark-summed-pg")["spec"]["minResources"]
    assert needs == {"cpu": "2", "memory": "1920m"}

    cluster.add_node("node-1", cpu="500m")

    await_state(cluster, "summed", "RUNNING")


def test_a_finished_application_gives_its_quota_to_the_next(contended):
    contended.finish("first-driver")

    await_state(contended, "first", "COMPLETED")
    contended.await_running("spark-second-pg", 1)
    contended.eventually(lambda: contended.phases(POD_GROUPS), {"spark-second-pg": "Running"})


def test_a_suspended_application_gives_way_though_its_group_stays(contended):
    contended.set("sparkapplication/first", "/spec/suspend", True)
    await_state(contended, "first", "SUSPENDED")
    contended.await_running("spark-second-pg", 1)

    contended.set("sparkapplication/first", "/spec/suspend", False)
    contended.eventually(lambda: contended.members("spark-first-pg"))
    contended.await_refusal("spark-first-pg", Cause.QUEUE_LIMIT)
    contended.kubectl("delete", "sparkapplication/second")
    contended.await_running("spark-first-pg", 1)


def test_the_example_runs_on_real_spark(cluster):
    cluster.kubectl("uncordon", NODE_NAME)
    spark.allow_executors(cluster, ACCOUNT)
    history = cluster.watch(PODS)
    application = example(APPLICATION, "pi")
    application["spec"]["image"] = spark.tag_of(spark.image())

    cluster.apply_when_served(application)

    spark.await_pi(cluster, "pi-driver", "spark-pi-pg", history)
    await_state(cluster, "pi", "COMPLETED")
    cluster.await_cpu("spark", 0)
    cluster.eventually(lambda: cluster.list(POD_GROUPS), [])
