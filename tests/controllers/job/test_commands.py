"""Commands, and Jobs taken over from Volcano."""

import pytest

from controllers.commands import objection
from controllers.job.record import RECORD_KEY
from pyroclast.api.job import JobState, JobStatus
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.queue import Queue
from tests.controllers.job.scene import Scene
from tests.controllers.objects import command, job, on

QUEUE = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "name": "q", "uid": "q1"}


def test_a_resume_spends_no_retry_and_keeps_finished_work():
    scene = Scene.running(policies=[on("*", "TerminateJob")], maxRetry=1).succeed("worker-0")
    for _ in range(3):
        assert scene.order("AbortJob").job.phase == "Aborted"
        assert scene.order("ResumeJob").run().job.phase == "Running"
    assert (scene.created, scene.status.retry_count, scene.commands) == (["worker-1"] * 3, 0, [])


@pytest.mark.parametrize("action", ["AbortJob", "TerminateJob", "CompleteJob"])
def test_a_restarting_job_can_be_stopped(action):
    scene = Scene.running()
    scene.linger = True
    assert scene.order("RestartJob").job.phase == "Restarting"
    scene.order(action).remove("worker-0", "worker-1")
    assert scene.job.phase == action.removesuffix("Job").removesuffix("e") + "ed"


@pytest.mark.parametrize("action", ["ResumeJob", "RestartPod", "SyncJob", "Nonsense"])
def test_a_command_that_cannot_act_is_consumed(action):
    scene = Scene.running().order(action)
    assert (scene.phases, scene.commands, scene.deleted) == ([], [], [])


def test_a_finished_job_stays_finished():
    scene = Scene.running().order("TerminateJob").order("ResumeJob").order("RestartJob")
    assert (scene.job.phase, scene.status.version, scene.created) == ("Terminated", 1, [])


def test_a_command_that_outlives_its_action_does_not_act_again():
    scene = Scene.running().order("RestartJob").run()
    scene.commands = [command("RestartJob", uid="once")]
    scene.settle().run()
    scene.commands = [command("RestartJob", uid="once")]
    assert (scene.settle().status.retry_count, scene.commands) == (2, [])


@pytest.mark.parametrize(
    ("order", "target", "why"),
    [
        (command("AbortJob"), job(), None),
        (command("AbortJob", uid="c", name="x"), None, "Job x does not exist"),
        (command("AbortJob", namespace="other"), job(), "Job train does not exist"),
        (command("AbortJob"), job(metadata={"uid": "j2"}), "target.uid is not"),
        (command("AbortJob", apiVersion="batch/v1"), job(), "its target is neither"),
    ],
)
def test_a_command_needs_its_jobs_namespace_and_uid(order, target, why):
    found = objection(order, target, "system")
    assert found is None if why is None else found.startswith(why)


@pytest.mark.parametrize(("namespace", "valid"), [("default", 1), ("system", 1), ("ml", 0)])
def test_a_queue_command_needs_a_trusted_namespace(namespace, valid):
    order = command("CloseQueue", namespace=namespace)
    order.target = type(order.target)(*QUEUE.values())
    assert (objection(order, Queue(ObjectMeta("q", uid="q1")), "system") is None) == valid


def inherited(**spec):
    scene = Scene.running(policies=[on("*", "RestartJob")], **spec)
    del scene.status.controlled_resources[RECORD_KEY]
    scene.supplied = None
    return scene


def test_an_inherited_job_carries_on():
    scene = inherited(plugins={"svc": []}).judge("Unknown")
    assert (scene.phases, scene.created, scene.deleted, scene.groups_made) == ([], [], [], 1)
    assert scene.fail("worker-0").actions == ["RestartJob"]


def test_what_volcano_dealt_with_raises_nothing():
    scene = inherited().set("worker-0", "Failed").terminate("worker-1")
    scene.status.version = 4
    assert (scene.settle().remove("worker-1").actions, scene.created) == ([], ["worker-1"])


def test_a_failure_that_volcano_never_saw_is_answered():
    assert inherited().fail("worker-0").actions == ["RestartJob"]


def test_an_inherited_finished_job_is_not_written_to():
    scene = Scene()
    scene.job.status = JobStatus(JobState("Completed"), succeeded=2, version=3)
    assert scene.plan().status is scene.job.status
