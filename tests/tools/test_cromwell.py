"""Cromwell with `examples/cromwell.conf`, which drives vcctl.

Simulated nodes run nothing, so the test runs a pod's command itself, in Cromwell's folder.
"""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from tests.e2e.examples.seen import EXAMPLES
from tests.operators.peers import named
from tests.tools import steps

PATIENCE = 200
WORKFLOW = f"""
version 1.0
workflow sums {{
  call add
  output {{ Int total = add.total }}
}}
task add {{
  command {{ expr 40 + 2 }}
  runtime {{ docker: "debian:12-slim" cpu: 2 memory: "1 GiB" queue: "{steps.QUEUE}" }}
  output {{ Int total = read_int(stdout()) }}
}}
"""
VOLUME = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: NAME}
spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, hostPath: {path: /cromwell}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cromwell}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}, volumeName: NAME}
"""


@pytest.fixture(scope="module")
def program():
    return named("PYROCLAST_CROMWELL", "the cromwell command")


@pytest.fixture
def cromwell(program, cluster, tmp_path):
    """The process of `cromwell run`, in a process group of its own."""
    cluster.add_queue(steps.QUEUE)
    cluster.kubectl("create", "-f", "-", stdin=VOLUME.replace("NAME", cluster.namespace))
    cluster.defer(cluster.kubectl, "delete", "pv", cluster.namespace, "--wait=false")
    (tmp_path / "sums.wdl").write_text(WORKFLOW)
    backend = "-Dbackend.providers.Volcano.config"
    settings = [
        f"-Dconfig.file={EXAMPLES / 'cromwell.conf'}",
        "-Ddocker.hash-lookup.enabled=false",  # or it asks the image's registry
        *(f"{backend}.{key}={tmp_path / 'executions'}" for key in ("root", "dockerRoot")),
        "-XX:TieredStopAtLevel=1",
    ]
    env = steps.environment(cluster, tmp_path) | {"JOB_NAMESPACE": cluster.namespace}
    command = [program, *settings, "run", "sums.wdl", "--metadata-output", "metadata.json"]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(command, env=env, cwd=tmp_path, stdout=log, process_group=0)
    yield process
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    print((tmp_path / "log").read_text()[-4000:])


def await_call(cluster, cromwell):
    cluster.eventually(lambda: cromwell.poll() or cluster.list(JOBS), timeout=PATIENCE)
    (name,) = cluster.phases(JOBS)
    return name


def test_a_call_waits_runs_and_frees_its_quota(cluster, cromwell, tmp_path):
    cluster.add_node(cpu=1)
    name = await_call(cluster, cromwell)
    steps.await_waiting_whole(cluster, name)

    cluster.add_node("node-1", cpu=2)
    cluster.await_phase(JOBS, name, "Running")
    steps.await_allocated(cluster, 2)
    (container,) = cluster.raw(PODS, f"{name}-call-0")["spec"]["containers"]
    subprocess.run(container["command"], check=True)
    steps.finish_all(cluster, name)

    assert cromwell.wait(PATIENCE) == 0
    metadata = json.loads((tmp_path / "metadata.json").read_text())
    assert metadata["outputs"] == {"sums.total": 42}
    assert metadata["calls"]["sums.add"][0]["jobId"] == name
    steps.await_quota_freed(cluster)


def test_stopping_cromwell_deletes_the_running_job(cluster, cromwell, tmp_path):
    cluster.add_node()
    name = await_call(cluster, cromwell)
    steps.await_allocated(cluster, 2)
    cluster.eventually(lambda: f"job id: {name}" in (tmp_path / "log").read_text())

    os.killpg(cromwell.pid, signal.SIGTERM)

    cluster.eventually(lambda: cluster.list(JOBS), [], timeout=PATIENCE)
    steps.await_quota_freed(cluster)
