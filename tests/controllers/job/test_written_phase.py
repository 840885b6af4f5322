"""A client may stop a Job by writing a phase into its status, as `torchx cancel` does."""

import pytest

from pyroclast.api.attempts import Reason, read_history
from tests.controllers.job.scene import Scene
from tests.controllers.objects import on


def write_phase(scene, phase):
    scene.status.state.phase = phase
    return scene.settle()


@pytest.mark.parametrize("phase", ["Aborted", "Terminated", "Completed", "Failed"])
def test_the_job_stops_and_its_status_says_when(phase):
    scene = write_phase(Scene.running().wait(60), phase)

    assert (scene.job.phase, scene.pods, scene.group) == (phase, {}, None)
    assert scene.status.state.last_transition_time.timestamp() == scene.now
    assert (scene.status.conditions[-1].status, scene.status.running_duration) == (phase, "1m0s")


def test_the_reason_for_which_it_waited_is_replaced():
    scene = Scene().settle().judge("Inqueue", "NeverFits", "No node is large enough")

    state = write_phase(scene, "Aborted").status.state

    assert (state.reason, state.message) == ("PhaseWritten", "A client set the phase to Aborted")


def test_a_deferred_action_is_called_off():
    scene = Scene.running(policies=[on("PodFailed", "RestartJob", timeout="1m")]).fail("worker-0")

    assert write_phase(scene, "Aborted").wait(120).plan().wake_at is None


def test_it_can_be_resumed_like_any_suspended_job():
    scene = write_phase(Scene.running(), "Aborted").order("ResumeJob").run()

    assert (scene.job.phase, scene.status.retry_count, scene.status.version) == ("Running", 0, 2)
    assert read_history(scene.status).attempts[0].reason == Reason.SUSPENDED
