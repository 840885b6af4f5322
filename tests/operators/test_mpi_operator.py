"""Kubeflow's unmodified mpi-operator with `--gang-scheduling=volcano`."""

import json

import pytest

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import template
from tests.node.steps import Installation
from tests.operators import peers

SUSPEND = "/spec/runPolicy/suspend"
QUEUED = {"schedulingPolicy": {"queue": "mpi"}}
TO_RESUME = {"apiGroups": ["batch"], "resources": ["jobs/status"], "verbs": ["update"]}
"""The operator's own ClusterRole lacks this, so it cannot resume a launcher."""


@pytest.fixture(scope="module", autouse=True)
def mpi_operator(request):
    program = peers.named("PYROCLAST_MPI_OPERATOR", "mpi-operator, statically linked")
    config = peers.named("PYROCLAST_MPI_OPERATOR_MANIFESTS", "its manifests/overlays/standalone")
    sandbox = request.getfixturevalue("sandbox")
    peers.install(sandbox, program, config, "--gang-scheduling=volcano")
    patch = json.dumps([{"op": "add", "path": "/rules/-", "value": TO_RESUME}])
    Installation(sandbox).kubectl("patch", "clusterrole/mpi-operator", "--type=json", "-p", patch)
    yield
    # Kubeflow's training operator has an MPIJob too, under the same name.
    Installation(sandbox).kubectl("delete", "--kustomize", config)


def mpi_job(name, run_policy, **spec):
    """A launcher and two workers, of one CPU each."""
    roles = {
        role: {"replicas": count, "template": template(cpu=1)}
        for role, count in (("Launcher", 1), ("Worker", 2))
    }
    return {
        "apiVersion": "kubeflow.org/v2beta1",
        "kind": "MPIJob",
        "metadata": {"name": name},
        "spec": {"runPolicy": run_policy, "mpiReplicaSpecs": roles, **spec},
    }


def contend(cluster, **run_policy):
    """One job runs, and a second waits for their queue."""
    cluster.add_node()
    cluster.add_queue("mpi", capability={"cpu": 4})
    cluster.apply(mpi_job("first", QUEUED | run_policy))
    cluster.await_running("first", 3)
    cluster.apply(mpi_job("second", QUEUED | run_policy))
    cluster.await_refusal("second", Cause.QUEUE_LIMIT)


def finish(cluster, name):
    (launcher,) = (pod for pod in cluster.members(name) if "launcher" in pod.metadata.name)
    cluster.finish(launcher)
    cluster.await_condition(f"mpijob/{name}", "Succeeded")


def test_a_job_starts_whole_or_not_at_all(cluster):
    cluster.add_node(cpu=2)
    cluster.apply(mpi_job("sum", {}))
    cluster.eventually(lambda: len(cluster.members("sum")), 3)
    cluster.await_refusal("sum", Cause.NEVER_FITS)
    assert Cause.NEVER_FITS in cluster.why("mpijob/sum")

    cluster.add_node("node-1", cpu=1)

    cluster.await_running("sum", 3)
    assert cluster.await_phase(POD_GROUPS, "sum", "Running").queue == "default"
    cluster.await_condition("mpijob/sum", "Running")


def test_a_job_that_cleans_up_its_workers_gives_its_quota_to_the_next(cluster):
    contend(cluster, cleanPodPolicy="Running")

    finish(cluster, "first")
    cluster.await_running("second", 3)
    finish(cluster, "second")

    cluster.await_cpu("mpi", 0)
    cluster.eventually(lambda: cluster.list(POD_GROUPS), [])


def test_by_default_a_finished_job_is_charged_for_its_workers_until_it_is_deleted(cluster):
    contend(cluster)

    finish(cluster, "first")
    cluster.await_cpu("mpi", 2)
    cluster.await_refusal("second", Cause.QUEUE_LIMIT)
    cluster.set("queue/mpi", "/spec/capability/cpu", 5)
    cluster.await_running("second", 3)

    cluster.kubectl("delete", "mpijob/first")
    cluster.await_cpu("mpi", 3)


def test_a_suspended_job_gives_way_and_resumes_in_its_turn(cluster):
    contend(cluster)

    cluster.set("mpijob/first", SUSPEND, True)
    cluster.await_running("second", 3)

    cluster.set("mpijob/first", SUSPEND, False)
    cluster.await_refusal("first", Cause.QUEUE_LIMIT)
    cluster.kubectl("delete", "mpijob/second")
    cluster.await_running("first", 3)


def test_a_launcher_that_waits_for_its_workers_must_be_left_out_of_the_gang(cluster):
    cluster.add_node()
    cluster.apply(mpi_job("late", {}, launcherCreationPolicy="WaitForWorkersReady"))
    cluster.eventually(lambda: len(cluster.members("late")), 2)
    cluster.await_refusal("late", Cause.MISSING_PODS)

    cluster.set("mpijob/late", "/spec/runPolicy/schedulingPolicy", {"minAvailable": 2})

    cluster.await_running("late", 3)
