"""A pod finishes and goes while the controllers are down. It is not run again."""

from pyroclast.api import outcomes
from pyroclast.api.job import JOBS
from pyroclast.api.names import FLOW_OUTCOME
from pyroclast.api.pod import PODS
from pyroclast.kube import calls
from tests.e2e.controllers.steps import on, start, uids
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, task


def finish(cluster, name, exit_code=0):
    cluster.finish(name, exit_code)
    cluster.await_phase(PODS, name, "Failed" if exit_code else "Succeeded")


def evict(cluster, name):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    cluster.client.send(
        calls.Call("POST", calls.path(PODS, cluster.namespace, name, "eviction"), body)
    )


def recorded(cluster, name):
    return [pod.metadata.name for pod in outcomes.deleted_pods(cluster.get(JOBS, name).status)]


def test_every_way_of_deleting_a_finished_pod_keeps_its_outcome(cluster):
    cluster.add_node()
    start(cluster, job("a", task(replicas=6)))
    start(cluster, job("b", policies=[{"exitCode": 3, "action": "TerminateJob"}]))
    assert "finalizers" not in cluster.raw(PODS, "a-main-0")["metadata"]
    survivor = uids(cluster, "a")["a-main-5"]
    cluster.stop("controllers")
    for index in range(5):
        finish(cluster, f"a-main-{index}", exit_code=int(index == 1))
    finish(cluster, "b-main-0", exit_code=3)

    cluster.kubectl("delete", "pod", "a-main-0", "--dry-run=server")
    assert recorded(cluster, "a") == []
    cluster.kubectl("delete", "pod", "a-main-0", "b-main-0")
    cluster.kubectl("delete", "pod", "a-main-1", "--force", "--grace-period=0")  # as pod GC does
    evict(cluster, "a-main-2")
    finished = {"fieldSelector": "status.phase=Succeeded"}
    cluster.client.send(calls.Call("DELETE", calls.path(PODS, cluster.namespace), query=finished))
    assert list(cluster.phases()) == ["a-main-5"]
    history = cluster.watch(PODS)
    cluster.restart("controllers")

    cluster.await_phase(JOBS, "b", "Terminated")
    cluster.eventually(lambda: recorded(cluster, "a"), [])
    status = cluster.get(JOBS, "a").status
    assert (status.succeeded, status.failed, status.running) == (4, 1, 1)
    cluster.finish("a-main-5")
    cluster.await_phase(JOBS, "a", "Failed")
    assert {pod.metadata.uid for state in history.states() for pod in state.values()} == {survivor}


def test_a_running_pod_that_is_deleted_meanwhile_is_still_an_eviction(cluster):
    cluster.add_node()
    start(cluster, job("a", policies=[on("PodEvicted", "AbortJob")]))
    cluster.stop("controllers")

    cluster.kubectl("delete", "pod", "a-main-0")
    cluster.restart("controllers")

    assert cluster.await_phase(JOBS, "a", "Aborted").status.state.reason == "PodEvicted"


def test_with_the_webhook_down_too_only_a_finished_pods_deletion_waits(cluster):
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    cluster.add_node()
    start(cluster, job("a", task(replicas=3)))
    cluster.stop("controllers")
    cluster.stop("admission")
    finish(cluster, "a-main-0")

    refusal = cluster.kubectl("delete", "pod", "a-main-0", "--force", check=False).stderr
    cluster.kubectl("delete", "pod", "a-main-1")
    evict(cluster, "a-main-2")

    assert "record-deleted-pods" in refusal
    cluster.eventually(cluster.phases, {"a-main-0": "Succeeded"})


def test_the_finalizer_that_an_earlier_version_put_on_a_flows_job_is_lifted(cluster):
    held = job("held", annotations={FLOW_OUTCOME: "awaited"})
    held["metadata"]["finalizers"] = ["example.com/own", FLOW_OUTCOME]
    cluster.create(held)

    cluster.eventually(
        lambda: cluster.raw(JOBS, "held")["metadata"]["finalizers"], ["example.com/own"]
    )
