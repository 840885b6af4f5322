"""Kubeflow Trainer 2 and JobSet, unmodified and from Trainer's chart, with a Volcano runtime."""

import pytest

from pyroclast.api import names
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.operators import peers

API = "trainer.kubeflow.org/v1alpha1"


@pytest.fixture(scope="module", autouse=True)
def trainer(request):
    manager = peers.named("PYROCLAST_TRAINER", "trainer-controller-manager, statically linked")
    job_set = peers.named("PYROCLAST_JOBSET", "JobSet's controller, statically linked")
    chart = peers.named("PYROCLAST_TRAINER_CHART", "Trainer's chart, with its dependencies")
    sandbox = request.getfixturevalue("sandbox")

    def prepare(name, pod):
        peers.supply(sandbox, pod, job_set if "jobset" in name else manager)

    peers.install_chart(sandbox, chart, "kubeflow-trainer", "kubeflow-system", prepare=prepare)


def step(name, role, **fields):
    """One Job of the runtime, whose pods ask for one CPU."""
    container = {"name": name, "image": "step:1", "resources": {"requests": {"cpu": "1"}}}
    pod = {"schedulerName": names.SCHEDULER_NAME, "containers": [container]}
    metadata = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": role}}
    job = {"metadata": metadata, "spec": {"template": {"spec": pod}}}
    return {"name": name, "template": job, **fields}


def add_runtime(cluster, *steps):
    cluster.add_queue("training", capability={"cpu": 4})
    template = {
        "metadata": {"annotations": {"scheduling.volcano.sh/queue-name": "training"}},
        "spec": {"replicatedJobs": list(steps) or [step("node", "trainer")]},
    }
    spec = {
        "mlPolicy": {"numNodes": 3, "torch": {}},
        "podGroupPolicy": {"volcano": {}},
        "template": template,
    }
    cluster.apply_when_served(
        {"apiVersion": API, "kind": "TrainingRuntime", "metadata": {"name": "gang"}, "spec": spec}
    )


def train(cluster, name):
    spec = {"runtimeRef": {"kind": "TrainingRuntime", "name": "gang"}}
    cluster.apply_when_served(
        {"apiVersion": API, "kind": "TrainJob", "metadata": {"name": name}, "spec": spec}
    )


@pytest.fixture
def contended(cluster):
    """One job runs, and a second waits for their queue."""
    cluster.add_node()
    add_runtime(cluster)
    train(cluster, "first")
    cluster.await_running("first", 3)
    train(cluster, "second")
    cluster.await_refusal("second", Cause.QUEUE_LIMIT)
    return cluster


def finish(cluster, name):
    for pod in cluster.members(name):
        cluster.finish(pod)
    cluster.await_condition(f"trainjob/{name}", "Complete")


def test_a_job_starts_whole_or_not_at_all(cluster):
    cluster.add_node(cpu=2)
    add_runtime(cluster)
    train(cluster, "tune")
    cluster.eventually(lambda: len(cluster.members("tune")), 3)
    cluster.await_refusal("tune", Cause.NEVER_FITS)
    assert Cause.NEVER_FITS in cluster.why("trainjob/tune")

    cluster.add_node("node-1", cpu=1)

    cluster.await_running("tune", 3)
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), {"tune": "Running"})


def test_a_finished_job_gives_its_quota_to_the_next(contended):
    finish(contended, "first")
    contended.await_running("second", 3)
    finish(contended, "second")

    contended.await_cpu("training", 0)
    contended.eventually(lambda: contended.list(POD_GROUPS), [])


def test_a_suspended_job_gives_way_and_resumes_in_its_turn(contended):
    contended.set("trainjob/first", "/spec/suspend", True)
    contended.await_running("second", 3)

    contended.set("trainjob/first", "/spec/suspend", False)
    contended.await_refusal("first", Cause.QUEUE_LIMIT)
    contended.kubectl("delete", "trainjob/second")
    contended.await_running("first", 3)


def test_a_runtime_whose_nodes_wait_for_an_initializer_says_that_pods_are_missing(cluster):
    """Trainer counts the pods of every step in `minMember`, though they never exist together."""
    cluster.add_node()
    after = [{"name": "dataset-initializer", "status": "Complete"}]
    first = step("dataset-initializer", "dataset-initializer")
    add_runtime(cluster, first, step("node", "trainer", dependsOn=after))

    train(cluster, "staged")

    cluster.eventually(lambda: len(cluster.members("staged")), 1)
    cluster.await_refusal("staged", Cause.MISSING_PODS)
    assert cluster.get(POD_GROUPS, "staged").spec.min_member == 4
