"""Argo Workflows' controller and executor, with `examples/argo.yaml`."""

import json
import os
import shutil

import pytest
import yaml

from pyroclast.api.job import JOBS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from sandbox.nodes import keys
from sandbox.real import images
from tests.e2e.examples.seen import EXAMPLES
from tests.operators import peers

IMAGE = "busybox:1.37"
"""The example's. Here it also holds the executor."""
PATCHES = """
- target: {kind: Deployment, name: argo-server}
  patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: argo-server}, $patch: delete}'
- target: {kind: Deployment, name: workflow-controller}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/command", "value": ["/argo"]}]'
"""


@pytest.fixture(scope="module")
def executor_image(request, tmp_path_factory):
    """Install Argo without its web server, and return the archive of the executor's image."""
    controller = peers.named("PYROCLAST_ARGO", "Argo's workflow-controller, statically linked")
    executor = peers.named("PYROCLAST_ARGO_EXECUTOR", "its argoexec, statically linked")
    manifests = peers.named("PYROCLAST_ARGO_MANIFESTS", "its manifests/cluster-install")
    sandbox, folder = request.getfixturevalue("sandbox"), tmp_path_factory.mktemp("argo")
    overlay = {
        "resources": [os.path.relpath(manifests, folder)],
        "patches": yaml.safe_load(PATCHES),
    }
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    sandbox.kubectl("create", "namespace", "argo")
    peers.install(sandbox, controller, folder, f"--executor-image={IMAGE}")
    images.add_busybox(folder / "root")
    shutil.copy(executor, folder / "root/bin/argoexec")
    images.write_archive(folder / "image.tar", IMAGE, folder / "root")
    return folder / "image.tar"


@pytest.fixture
def argo(executor_image, cluster):
    cluster.use_real_node(executor_image)
    return cluster


def submit_to_simulated_nodes(cluster):
    """The example, whose gang finds no node until the test adds some. Returns the Job."""
    *rights, workflow = yaml.safe_load_all((EXAMPLES / "argo.yaml").read_text())
    step = workflow["spec"]["templates"][0]["resource"]
    job = yaml.safe_load(step["manifest"])
    job["spec"]["tasks"][0]["template"]["spec"]["nodeSelector"] = {keys.SIMULATED: "true"}
    step["manifest"] = json.dumps(job)
    cluster.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all([*rights, workflow]))
    return cluster.eventually(lambda: cluster.list(JOBS))[0]


def await_workflow(cluster, phase):
    shown = ("get", "workflows", "-o", "jsonpath={.items[0].status.phase}")
    cluster.eventually(lambda: cluster.kubectl(*shown).stdout, phase)


def await_quota_freed(cluster):
    cluster.await_cpu("default", 0)
    cluster.eventually(lambda: cluster.list(POD_GROUPS), [])


def test_the_example_runs_its_gang_on_the_real_node(argo):
    argo.kubectl("create", "-f", EXAMPLES / "argo.yaml")

    await_workflow(argo, "Succeeded")

    (name,) = argo.phases(JOBS)
    for pod in (f"{name}-member-0", f"{name}-member-1"):
        assert argo.kubectl("logs", pod).stdout == f"{pod}\n"
    await_quota_freed(argo)


def test_a_step_waits_whole_and_fails_when_its_job_is_suspended(argo):
    job = submit_to_simulated_nodes(argo)
    argo.add_node(cpu="150m")
    argo.await_refusal(job.group_name, Cause.NEVER_FITS)
    assert Cause.NEVER_FITS in argo.why(job.metadata.name)
    await_workflow(argo, "Running")

    argo.add_node("node-1", cpu="150m")
    argo.await_running(job.group_name, 2)
    argo.await_cpu("default", "200m")

    argo.pyroclast("job", "suspend", "-n", argo.namespace, job.metadata.name)
    await_workflow(argo, "Failed")
    await_quota_freed(argo)


def test_deleting_the_workflow_deletes_its_running_job(argo):
    job = submit_to_simulated_nodes(argo)
    argo.add_node()
    argo.await_cpu("default", "200m")

    argo.kubectl("delete", "workflows", "--all")

    argo.eventually(lambda: argo.get(JOBS, job.metadata.name), None)
    await_quota_freed(argo)
