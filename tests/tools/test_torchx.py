"""TorchX's `kubernetes` scheduler. 0.7 cancels a Job by deleting it, later builds by its status."""

import functools
import re

import pytest

from pyroclast.api.job import JOBS
from tests.operators.peers import named
from tests.tools import steps


@pytest.fixture(scope="module")
def program():
    return named("PYROCLAST_TORCHX", "the torchx command, installed with its extra `kubernetes`")


@pytest.fixture
def torchx(program, cluster, tmp_path):
    cluster.add_queue(steps.QUEUE)
    return functools.partial(steps.run, cluster, tmp_path, program)


def submit(cluster, torchx, *flags):
    """Two pods, each of which asks for 1900m. Returns TorchX's handle and the Job's name."""
    place = f"namespace={cluster.namespace},queue={steps.QUEUE}"
    scheduler = ("--scheduler", "kubernetes", "--scheduler_args", place, "--workspace", "")
    shape = ("-j", "2x1", "--cpu", "2", "--memMB", "2048", "--image", "trainer:1", *flags)
    said = torchx("run", *scheduler, "dist.ddp", *shape, "--script", "train.py")
    handle = re.search(r"kubernetes://\S+", said)[0]
    return handle, handle.rpartition(":")[2]


def state(torchx, handle):
    return re.search(r"State: (\w+)", torchx("status", handle))[1]


def test_a_gang_waits_whole_runs_and_frees_its_quota(cluster, torchx):
    cluster.add_node(cpu=3)
    handle, name = submit(cluster, torchx)
    steps.await_waiting_whole(cluster, name)
    assert state(torchx, handle) == "PENDING"

    cluster.add_node("node-1", cpu=3)
    cluster.await_phase(JOBS, name, "Running")
    steps.await_allocated(cluster, "3800m")
    assert state(torchx, handle) == "RUNNING"

    steps.finish_all(cluster, name)
    steps.await_quota_freed(cluster)
    assert state(torchx, handle) == "SUCCEEDED"


def test_a_job_is_retried_and_then_fails(cluster, torchx):
    cluster.add_node()
    handle, name = submit(cluster, torchx, "--max_retries", "2")

    for retries in range(2):
        cluster.eventually(lambda: cluster.get(JOBS, name).status.retry_count, retries)
        cluster.await_phase(JOBS, name, "Running")
        cluster.finish(cluster.pods(name)[0], 1)

    cluster.await_phase(JOBS, name, "Failed")
    steps.await_quota_freed(cluster)
    assert state(torchx, handle) == "FAILED"


@pytest.mark.parametrize("running", [True, False], ids=["running", "waiting"])
def test_a_cancelled_job_frees_its_quota(cluster, torchx, running):
    cluster.add_node(cpu=4 if running else 3)
    handle, name = submit(cluster, torchx)
    if running:
        cluster.await_phase(JOBS, name, "Running")
        steps.await_allocated(cluster, "3800m")
    else:
        steps.await_waiting_whole(cluster, name)

    torchx("cancel", handle)

    steps.await_quota_freed(cluster)
    if job := cluster.get(JOBS, name):
        assert (state(torchx, handle), job.status.state.reason) == ("CANCELLED", "PhaseWritten")
