"""A user with full rights in one namespace reaches nothing outside it, and takes no card."""

import json

import pytest

from manifests import INSTALL_FILE
from manifests.source.policies import EXEMPT
from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, pod, task, template, vgpu

POLICIES = INSTALL_FILE.with_name("policies.yaml")
FORGED = {names.VGPU_ASSIGNED: "GPU-node-0-0,NVIDIA,16384,100:"}
REFUSAL = "is written by the scheduler and the device plugins only"


@pytest.fixture
def tenant(cluster):
    """Runs kubectl as an editor of the test's namespace, and returns its complaint."""
    cluster.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")

    def kubectl(*arguments, body=None):
        stdin = json.dumps(body) if body else ""
        return cluster.kubectl("--as=tenant", *arguments, stdin=stdin, check=False).stderr

    cluster.eventually(lambda: kubectl("get", "vcjob", "-o", "name"), "")
    return kubectl


@pytest.fixture
def policies(cluster):
    """The API server drops deleted policies a moment late, and the next test must not meet them."""
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    lure = pod("lure", annotations=FORGED)
    pinned = pod("pinned", nodeName="node-0", limits=vgpu(1))
    cluster.kubectl("create", "rolebinding", "probe", "--clusterrole=edit", "--user=probe")

    def refused():
        return ["ValidatingAdmissionPolicy" in try_as(cluster, "probe", p) for p in (lure, pinned)]

    cluster.kubectl("apply", "--validate=false", "-f", POLICIES)
    cluster.defer(cluster.eventually, refused, [False, False])
    cluster.defer(cluster.kubectl, "delete", "-f", POLICIES)
    cluster.eventually(refused, [True, True])


def try_as(cluster, user, body):
    command = (f"--as={user}", "create", "--validate=false", "--dry-run=server", "-f", "-")
    return cluster.kubectl(*command, stdin=json.dumps(body), check=False).stderr


@pytest.mark.usefixtures("policies", "tenant")
def test_no_card_is_taken_by_skipping_the_scheduler(cluster):
    def complaint(limits, **spec):
        return try_as(cluster, "tenant", pod("thief", limits=limits, **spec))

    early = template(limits=vgpu(1))["spec"]["containers"][0] | {"name": "early"}
    assert "spec.nodeName: a pod that asks" in complaint(vgpu(1), nodeName="a")
    assert "spec.nodeName: a pod that asks" in complaint({}, nodeName="a", initContainers=[early])
    assert "asks for nvidia.com/gpu" in complaint({"nvidia.com/gpu": 1}, nodeName="a")
    assert "spec.schedulerName" in complaint(vgpu(1), schedulerName="default-scheduler")
    assert complaint({"nvidia.com/gpu": 1}, schedulerName="default-scheduler") == ""
    assert complaint({"nvidia.com/gpu": 0}, nodeName="a") == complaint({}, nodeName="a") == ""

    cluster.kubectl("label", "namespace", cluster.namespace, f"{EXEMPT}=allow")
    cluster.eventually(lambda: complaint(vgpu(1), nodeName="a"), "")


@pytest.mark.usefixtures("policies")
def test_only_the_scheduler_and_the_plugins_write_card_assignments(cluster, tenant):
    cluster.add_node(cards=1)
    create = ("create", "--validate=false", "-f", "-")
    lure = pod("lure", annotations={"volcano.sh/vgpu-node": "node-0"})

    assert REFUSAL in tenant(*create, body=lure)
    assert tenant(*create, body=pod("honest", limits=vgpu(1000))) == ""
    cluster.await_phase(PODS, "honest", "Running")
    assert tenant("annotate", "pod", "honest", "note=mine") == ""
    for change in (f"{names.VGPU_ASSIGNED}=x", f"{names.VGPU_ASSIGNED}-"):
        complaint = tenant("annotate", "--overwrite", "pod", "honest", change)
        assert f"{names.VGPU_ASSIGNED} {REFUSAL}" in complaint

    assert tenant(*create, body=job("smuggler", task(limits=vgpu(1), annotations=FORGED))) == ""
    cluster.eventually(lambda: REFUSAL in cluster.get(JOBS, "smuggler").status.state.message)
    assert cluster.pods("smuggler") == []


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
