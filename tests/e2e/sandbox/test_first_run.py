"""What a newcomer does first: the two small examples, and the demo."""

import re
import subprocess
from pathlib import Path

import pytest

from pyroclast.api.core import NAMESPACES
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from sandbox.demo.cards import memory_in_use
from sandbox.nodes import keys
from tests.e2e.harness import cleanup
from tests.e2e.harness.history import History

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def watched_phases(cluster, tmp_path):
    """Reads the STATUS column of a running `kubectl get podgroups -w`, without repeats."""
    output = tmp_path / "watch"
    command = [*cluster.sandbox.kubectl_command, "-n", cluster.namespace, "get", "podgroups", "-w"]

    def phases():
        shown = re.findall(r" (Pending|Inqueue|Running|Unknown|Completed) ", output.read_text())
        return [now for before, now in zip([None, *shown], shown, strict=False) if now != before]

    with (
        output.open("w") as file,
        subprocess.Popen([*command, "-v=6"], stdout=file, stderr=file) as watch,
    ):
        try:
            cluster.eventually(lambda: "watch=true" in output.read_text())
            yield phases
        finally:
            watch.kill()


@pytest.mark.parametrize(("example", "pods"), [("hello", 2), ("vgpu-inference", 3)])
def test_an_example_goes_through_volcanos_phases(cluster, watched_phases, example, pods):
    cluster.add_node(cards=1, annotations={keys.PAUSED: "true"})

    cluster.kubectl("apply", "-f", EXAMPLES / f"{example}.yaml")
    cluster.eventually(lambda: "Inqueue" in watched_phases())
    cluster.resume("node-0")

    job = cluster.await_phase(JOBS, example, "Completed")
    assert job.status.succeeded == pods
    cluster.eventually(lambda: watched_phases()[:3], ["Pending", "Inqueue", "Running"])
    assert set(watched_phases()[3:]) <= {"Completed"}
    for pod in cluster.pods() if example == "vgpu-inference" else ():
        assert cluster.devices(pod) == {
            "worker": [{"card": "GPU-node-0-0", "memory": 4096, "cores": 25}]
        }


def test_the_demo_drains_its_backlog_and_overcommits_no_card(cluster, monkeypatch):
    for number in range(8):
        cluster.add_node(f"node-{number}", cards=4)
    monkeypatch.setenv("PATH", str(cluster.sandbox.bin), prepend=":")
    history = History(cluster.client, PODS, "")
    cluster.defer(history.close)

    done = cluster.pyroclast("demo", "--existing")

    (made,) = [each for each in cluster.client.list(NAMESPACES) if "demo" in each.key]
    cluster.defer(cluster.eventually, lambda: cleanup.sweep(cluster.client, [made.key]), [])
    assert done.returncode == 0, done.stdout + done.stderr
    assert made.metadata.deletion_timestamp
    assert re.search(r"Running +[1-9].* GPU memory +[1-9]", done.stdout)
    assert re.search(r"72 Jobs completed.*\n.*24 GiB", done.stdout), done.stdout
    fullest = max(
        max(memory_in_use(pods.values()).values(), default=0) for pods in history.states()
    )
    assert fullest == 16384
