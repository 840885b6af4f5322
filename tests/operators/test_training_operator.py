"""Kubeflow's unmodified training operator with `--gang-scheduler-name=volcano`."""

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from sandbox.real import node
from tests.frameworks.images import RECIPES
from tests.frameworks.recipe import Recipe
from tests.operators import peers
from tests.operators.cluster import FRAMEWORK_PATIENCE, example

JOB = "kubeflow-pytorchjob.yaml"
SUSPEND = "/spec/runPolicy/suspend"
WAITER = Recipe(
    "waiter:1",
    script="""echo '#!/bin/sh\nexec getent hosts "$1"' > /bin/nslookup; chmod +x /bin/nslookup""",
)
"""Where a worker waits for its master. BusyBox's nslookup wants the name in every search domain."""


@pytest.fixture(scope="module", autouse=True)
def training_operator(request):
    program = peers.named("PYROCLAST_TRAINING_OPERATOR", "Kubeflow's operator, statically linked")
    config = peers.named(
        "PYROCLAST_TRAINING_OPERATOR_MANIFESTS", "its manifests/overlays/standalone"
    )
    flags = ("--gang-scheduler-name=volcano", f"--pytorch-init-container-image={WAITER.tag}")
    peers.install(request.getfixturevalue("sandbox"), program, config, *flags)


@pytest.fixture
def contended(cluster):
    """The example runs, and a second job waits for its queue."""
    cluster.add_node()
    cluster.apply_example(JOB)
    cluster.await_running("count", 2)
    cluster.apply(example(JOB, "second"))
    cluster.await_refusal("second", Cause.QUEUE_LIMIT)
    return cluster


def await_success(cluster, name, timeout=150):
    cluster.kubectl(
        "wait", f"pytorchjob/{name}", "--for=condition=Succeeded", f"--timeout={timeout}s"
    )


def test_a_job_starts_whole_or_not_at_all(cluster):
    cluster.add_node(cpu="700m")
    cluster.add_node("node-1", cpu="400m")
    cluster.apply_example(JOB)
    cluster.await_refusal("count", Cause.NEVER_FITS)

    cluster.add_node("node-2", cpu="700m")

    cluster.await_running("count", 2)
    cluster.await_phase(POD_GROUPS, "count", "Running")


def test_a_job_waits_with_no_pods_until_the_one_before_it_has_finished(contended):
    assert "QueueLimit" in contended.why("second")
    assert contended.get(POD_GROUPS, "second").phase == "Pending"
    assert contended.members("second") == []

    for pod in ("count-worker-0", "count-master-0"):
        contended.finish(pod)

    await_success(contended, "count")
    contended.await_running("second", 2)
    contended.eventually(lambda: contended.phases(POD_GROUPS), {"second": "Running"})
    contended.await_cpu("training", 1)


def test_a_suspended_job_gives_way_and_resumes_in_its_turn(contended):
    contended.set("pytorchjob/count", SUSPEND, True)
    contended.await_running("second", 2)

    contended.set("pytorchjob/count", SUSPEND, False)
    contended.await_refusal("count", Cause.QUEUE_LIMIT)
    contended.kubectl("delete", "pytorchjob/second")
    contended.await_running("count", 2)


@pytest.mark.parametrize("lost", [["worker-0"], ["worker-0", "master-0"]], ids=["one", "all"])
def test_lost_pods_are_replaced(cluster, lost):
    cluster.add_node()
    cluster.apply_example(JOB)
    before = cluster.await_running("count", 2)

    for suffix in lost:
        cluster.client.delete(PODS, cluster.get(PODS, f"count-{suffix}"))

    cluster.eventually(lambda: len(cluster.await_running("count", 2) - before), len(lost))


def test_the_example_runs_on_real_pytorch(cluster):
    node.load(cluster.sandbox, WAITER.archive())
    cluster.use_real_node(RECIPES["pytorch"].archive())

    cluster.apply_example(JOB)

    await_success(cluster, "count", FRAMEWORK_PATIENCE)
    assert "2 processes took part" in cluster.kubectl("logs", "count-master-0").stdout
    cluster.await_cpu("training", 0)
