import pytest

from controllers.pod_time_limits import deadline_for
from pyroclast.api.attempts import Reason, read_history
from pyroclast.api.meta import parse, rfc3339
from pyroclast.api.pod import Pod
from tests.controllers.job.scene import Scene
from tests.controllers.objects import START, task

RESTARTS = [{"event": "*", "action": "RestartJob"}]


def start(scene):
    for name in scene.pods:
        scene.set(name, "Running", startTime=rfc3339(scene.now))
    return scene.settle()


def limited(limit=600, **spec):
    scene = Scene(task("main", 2), **spec)
    scene.time_limit = limit
    return scene.settle()


def ends_after(scene, seconds):
    assert scene.plan().wake_at == scene.now + seconds
    assert scene.wait(seconds - 1).job.phase == "Running"
    state = scene.wait(1).status.state
    assert (state.phase, state.reason, scene.pods) == ("Failed", "TimeLimitExceeded", {})


def test_the_job_ends_at_the_limit_whatever_its_policies_and_waiting_does_not_count():
    scene = start(limited(policies=RESTARTS).wait(5000))
    ends_after(scene, 600)
    assert scene.status.state.message == "It has run for 10m, the time limit of its queue"
    assert [each.reason for each in read_history(scene.status).attempts] == [Reason.TIME_LIMIT]


def test_attempts_add_up():
    scene = start(limited(policies=RESTARTS)).wait(400).fail("main-0")
    ends_after(start(scene.wait(9000)), 200)


def test_a_suspension_does_not_count_or_reset_it():
    scene = start(limited()).wait(100).order("AbortJob").wait(9000).order("ResumeJob")
    ends_after(start(scene), 500)


def test_time_without_a_controller_counts_only_while_pods_ran():
    scene = limited(policies=RESTARTS)
    for name in scene.pods:
        scene.set(name, "Running", startTime=rfc3339(scene.now))
    scene.now += 100
    scene.settle()
    for name in scene.pods:
        end = {"terminated": {"exitCode": 1, "finishedAt": rfc3339(START + 250)}}
        scene.set(name, "Failed", startTime=rfc3339(START), containerStatuses=[{"state": end}])
    scene.now += 9000
    ends_after(start(scene.settle()), 350)


def test_a_job_that_completed_in_time_unseen_is_complete():
    scene = start(limited())
    scene.now += 9000
    assert scene.succeed("main-0", "main-1").job.phase == "Completed"


@pytest.mark.parametrize(
    ("before", "after", "left"), [(None, 60, 60), (600, 60, 60), (600, 300, 100), (600, 900, 400)]
)
def test_a_new_limit_ends_nothing_at_once_and_a_raised_one_gives_more_time(before, after, left):
    scene = start(limited(before)).wait(500)
    scene.time_limit = after
    ends_after(scene.settle(), left)


def test_a_limit_that_is_removed_ends_nothing_and_a_waiting_job_stores_none():
    scene = start(limited())
    scene.time_limit = None
    assert scene.wait(9000).job.phase == "Running"
    waiting = Scene(task("main", 2))
    waiting.admitting = False
    waiting.settle().time_limit = 60
    assert waiting.plan().status == waiting.status


@pytest.mark.parametrize(
    ("age", "own", "wanted"),
    [(None, None, 60), (None, 30, None), (None, 90, 60), (500, None, 560), (500, 520, None)],
)
def test_any_other_pod_has_at_most_the_limit_left(age, own, wanted):
    status = {"startTime": rfc3339(START - age)} if age else {}
    pod = parse({"spec": {"activeDeadlineSeconds": own}, "status": status}, Pod)
    assert deadline_for(pod, 60, START) == wanted
