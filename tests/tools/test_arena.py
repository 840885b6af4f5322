"""Arena's `volcanojob`, which renders a chart and applies it with kubectl."""

import json

import pytest

from pyroclast.api.job import JOBS
from tests.operators.peers import named
from tests.tools import steps

SHAPE = ("--task-images=chief:1,helper:1", "--task-replicas=2", "--task-cpu=1", "--min-available=4")


@pytest.fixture(scope="module")
def installed():
    program = named("PYROCLAST_ARENA", "the arena command")
    return program, named("PYROCLAST_ARENA_CHARTS", "its folder of charts")


@pytest.fixture
def arena(installed, cluster, tmp_path):
    """Laid out as its installer does: the charts at home, and kubectl as `arena-kubectl`."""
    program, charts = installed
    (tmp_path / "charts").symlink_to(charts)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/arena-kubectl").symlink_to(cluster.sandbox.bin / "kubectl")
    cluster.add_queue(steps.QUEUE)
    return lambda *words: steps.run(cluster, tmp_path, program, *words, "-n", cluster.namespace)


def submit(arena):
    arena("submit", "volcanojob", "--name=demo", f"--queue={steps.QUEUE}", *SHAPE)


def described(arena):
    return json.loads(arena("get", "demo", "--type=volcanojob", "--output=json"))


def test_a_gang_waits_whole_runs_and_frees_its_quota(cluster, arena):
    cluster.add_node(cpu=3)
    submit(arena)
    steps.await_waiting_whole(cluster, "demo")
    assert described(arena)["status"] == "PENDING"

    cluster.add_node("node-1", cpu=1)
    cluster.await_phase(JOBS, "demo", "Running")
    steps.await_allocated(cluster, 4)
    running = described(arena)
    assert (running["status"], len(running["instances"])) == ("RUNNING", 4)
    assert running["chiefName"].startswith("demo-task-0-")

    steps.finish_all(cluster, "demo")
    steps.await_quota_freed(cluster)
    (listed,) = json.loads(arena("list", "--output=json"))
    assert (listed["name"], listed["status"]) == ("demo", "SUCCEEDED")


def test_deleting_a_running_job_frees_its_quota(cluster, arena):
    cluster.add_node()
    submit(arena)
    steps.await_allocated(cluster, 4)

    arena("delete", "demo")

    steps.await_quota_freed(cluster)
    assert cluster.list(JOBS) == []
