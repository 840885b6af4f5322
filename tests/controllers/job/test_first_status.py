"""A new Job's group and pods do not wait for its first status, and nothing is lost by that."""

import pytest

from controllers.job.problem import Notice
from tests.controllers import objects
from tests.controllers.job.scene import Scene


def started_without_a_status(**spec):
    scene = Scene(**spec)
    for _ in range(3):
        steps = scene.plan()
        assert (steps.status.state.phase, steps.urgent) == ("Pending", False)
        scene.carry_out(steps)
    assert (scene.groups_made, scene.created) == (1, ["worker-0", "worker-1"])
    return scene


@pytest.mark.parametrize("phase", ["Running", "Succeeded", "Failed"])
def test_pending_is_stored_first_and_at_once_when_a_pod_has_started(phase):
    scene = started_without_a_status().set("worker-0", phase).set("worker-1", phase)
    assert scene.plan().urgent
    last = {"Succeeded": "Completed"}.get(phase, phase)
    phases = scene.settle().phases
    assert (phases[0], phases[-1]) == ("Pending", last)


def test_a_command_does_not_wait_for_the_end_of_a_rush():
    scene = started_without_a_status()
    scene.commands.append(objects.command("AbortJob"))
    assert scene.plan().urgent
    assert scene.settle().phases == ["Pending", "Aborting", "Aborted"]


def test_nor_does_a_failure():
    assert started_without_a_status().plan(failure=Notice("InvalidImageName", "no")).urgent


def test_a_pod_that_is_deleted_before_the_first_status_still_sets_off_a_policy():
    scene = started_without_a_status(policies=[{"event": "PodEvicted", "action": "AbortJob"}])
    scene.departed.append(scene.pods.pop("worker-0"))
    assert scene.plan().urgent
    assert scene.settle().phases[-1] == "Aborted"
    assert scene.created == ["worker-0", "worker-1"]


def test_a_pod_that_succeeds_and_is_deleted_before_the_first_status_does_not_run_again():
    scene = started_without_a_status().set("worker-0", "Succeeded")
    scene.departed.append(scene.pods.pop("worker-0"))
    assert scene.plan().urgent
    assert scene.settle().run().succeed("worker-1").phases[-1] == "Completed"
    assert (scene.status.succeeded, scene.created) == (2, ["worker-0", "worker-1"])
