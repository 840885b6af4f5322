"""What a simulated kubelet decides."""

import pytest

from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from sandbox.nodes import keys
from sandbox.nodes.admission import shortage
from sandbox.nodes.builder import node
from sandbox.nodes.lifecycle import Clock, Step, next_step
from sandbox.nodes.script import ScriptError, read_script
from tests.e2e.harness import builders
from tests.e2e.harness.builders import vgpu

EPOCH = "1970-01-01T00:00:00Z"


def pod(phase="Running", restarts=0, deleted=False, **options):
    body = builders.pod("p", **options)
    body["metadata"]["deletionTimestamp"] = EPOCH if deleted else None
    containers = [{"restartCount": restarts}]
    body["status"] = {"phase": phase, "startTime": EPOCH, "containerStatuses": containers}
    return parse(body, Pod)


def step(of, now):
    return next_step(of, read_script(of), Clock(admitted=0, started=10, deleted=20), now)


@pytest.mark.parametrize(
    ("options", "due", "phase"),
    [
        ({"phase": "Pending", "start_after": "5s"}, 5, "Running"),
        ({"run_for": "5s"}, 15, "Succeeded"),
        ({"run_for": "5s", "exit_code": 1}, 15, "Failed"),
        ({"run_for": "5s", "restartPolicy": "Always"}, 15, "Running"),
        ({"run_for": "5s", "restartPolicy": "OnFailure"}, 15, "Succeeded"),
        ({"run_for": "0s", "restartPolicy": "Always", "restarts": 99}, 310, "Running"),
        ({"run_for": "1h", "activeDeadlineSeconds": 30}, 30, "Failed"),
        ({"phase": "Pending", "start_after": "1h", "activeDeadlineSeconds": 30}, 30, "Failed"),
        ({"deleted": True, "terminate_for": "10m"}, 620, "Failed"),
    ],
    ids=str,
)
def test_each_step_comes_when_it_is_due(options, due, phase):
    assert step(pod(**options), due - 1) == Step(wait=1)
    assert step(pod(**options), due).status["phase"] == phase


def test_a_pod_with_no_script_runs_on_and_a_finished_one_stays_until_deleted():
    assert step(pod(), 1e9) == step(pod("Succeeded", run_for="1s"), 1e9) == Step()
    assert step(pod("Succeeded", deleted=True, terminate_for="1h"), 20) == Step(remove=True)


@pytest.mark.parametrize("key", [keys.RUN_FOR, keys.EXIT_CODE, keys.EXIT_NOW, keys.START_AFTER])
def test_a_bad_annotation_is_named(key):
    with pytest.raises(ScriptError, match=f"^{key}: '256'"):
        read_script(pod(annotations={key: "256"}))


@pytest.mark.parametrize(
    ("options", "neighbours", "reason"),
    [
        ({"cpu": 1}, 1, None),
        ({"cpu": "1001m"}, 1, "OutOfcpu"),
        ({}, 3, "OutOfpods"),
        ({"limits": {"example.com/fpga": 1}}, 1, "OutOfexample.com/fpga"),
        ({"limits": vgpu(percent=100)}, 1, None),
        ({"cpu": 9, "limits": vgpu(9000)}, 1, "UnexpectedAdmissionError"),
    ],
    ids=str,
)
def test_a_pod_that_overflows_the_node_is_refused(options, neighbours, reason):
    small = parse(node("n", cpu=2, pods=3, cards=1, resources={"example.com/fpga": 1}), Node)

    refusal = shortage(small, pod(**options), [pod(**options)] * neighbours)

    assert (refusal and refusal.reason) == reason
