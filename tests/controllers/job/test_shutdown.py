"""Pods that kubelet fails because their node shuts down."""

import pytest

from controllers.job.record import RECORD_KEY
from pyroclast.api import outcomes
from pyroclast.api.attempts import read_history
from tests.controllers.job.scene import Scene
from tests.controllers.objects import on, task

POLICIES = {
    "none": ([], []),
    "both": ([on("PodFailed", "TerminateJob"), on("PodEvicted", "RestartJob")], ["RestartJob"]),
    "any": ([on("*", "RestartJob")], ["RestartJob"]),
    "only-failed": ([on("PodFailed", "RestartJob")], ["RestartJob"]),
    "its-exit-code": ([{"exitCode": 143, "action": "RestartTask"}], ["RestartTask"]),
    "another-exit-code": ([{"exitCode": 1, "action": "TerminateJob"}], []),
}


@pytest.mark.parametrize("deleted", [False, True], ids=["seen", "deleted-unseen"])
@pytest.mark.parametrize("reason", ["Terminated", "NodeShutdown"])
@pytest.mark.parametrize(("policies", "actions"), POLICIES.values(), ids=POLICIES)
def test_the_pod_runs_again_and_its_gang_too_if_a_policy_says(policies, actions, reason, deleted):
    scene = Scene.running(task("a", 2), policies=policies)
    scene.set("a-0", "Failed", exit_code=143, reason=reason)
    if deleted:
        scene.status.controlled_resources |= outcomes.entry(scene.pods.pop("a-0"), scene.status)

    scene.settle()

    assert (scene.actions, scene.created) == (actions, ["a-0", "a-1"] if actions else ["a-0"])
    runs = read_history(scene.status).attempts[0].pods
    assert [run.reason for run in runs if run.index == 0] == ["NodeLost"]


def test_a_job_that_ended_so_under_volcano_keeps_its_failed_pod():
    scene = Scene.running(task("a", 1)).fail("a-0")
    scene.set("a-0", "Failed", exit_code=143, reason="Terminated")
    del scene.status.controlled_resources[RECORD_KEY]

    assert (scene.settle().deleted, scene.status.failed) == ([], 1)
