"""A user with full rights in one namespace reaches nothing outside it."""

from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.harness.builders import job, pod, task


def test_owner_references_labels_and_annotations_stop_at_the_namespace(cluster, tenant):
    cluster.add_node()
    theirs = cluster.add_namespace()
    body = job("train", policies=[{"event": "*", "action": "TerminateJob"}])
    body["metadata"]["namespace"] = theirs
    victim = cluster.create(body)

    def state():
        status = cluster.client.get(JOBS, theirs, "train").status
        return status.state.phase, status.running, status.failed

    cluster.eventually(state, ("Running", 1, 0))
    (real,) = cluster.client.list(PODS, theirs)
    marks = {"labels": real.metadata.labels, "annotations": {names.JOB_NAME: "train"}}
    marks["annotations"][names.GROUP_NAME] = f"{theirs}/{victim.group_name}"
    double = pod(real.metadata.name, run_for="1ms", exit_code=1, nodeName="node-0", **marks)
    double["metadata"]["ownerReferences"] = [JOBS.owner_reference(victim)]
    history = cluster.watch(PODS)
    cluster.stop("controller-manager")  # it would collect the pod before the controllers saw it

    assert tenant("create", "--validate=false", "-f", "-", body=double) == ""
    cluster.eventually(lambda: "Failed" in history.values(real.metadata.name, phase_of))
    cluster.create(job("later", task(run_for="1ms")))  # its pod comes after that failure
    cluster.await_phase(JOBS, "later", "Completed")

    assert state() == ("Running", 1, 0)
    assert cluster.client.get(POD_GROUPS, theirs, victim.group_name).status.failed == 0
    assert "Forbidden" in tenant("get", "vcjob", "-n", theirs)


def phase_of(each):
    return each.status.phase
