"""The exit code of a Job of `run`, as the Job controller would end it."""

import pytest

from pyroclast.client.exit_codes import ending
from pyroclast.client.options import RunOptions
from pyroclast.client.spec import job_manifest
from tests.controllers.job.scene import Scene


def pair():
    options = RunOptions(command=["true"], image="busybox", nodes=2)
    spec = job_manifest(options, "default", list)["spec"]
    return Scene.running(*spec.pop("tasks"), **spec)


def ended(code, **more):
    return [{"state": {"terminated": {"exitCode": code, **more}}}]


@pytest.mark.parametrize(
    ("status", "code"),
    [
        ({"exit_code": 3}, 1),
        ({"containerStatuses": ended(137, reason="OOMKilled")}, 137),
        ({"exit_code": 143, "reason": "DeadlineExceeded"}, 124),
    ],
    ids=["the first error", "memory", "time"],
)
def test_a_pod_that_was_killed_counts_before_a_peer_that_failed_first(status, code):
    scene = pair().fail("main-0", exit_code=1).wait(2).set("main-1", "Failed", **status)

    assert ending(scene.settle().wait(20).job).code == code


def test_a_peer_that_fails_just_before_an_eviction_is_known_does_not_end_the_job():
    scene = pair().terminate("main-1").fail("main-0").wait(3).remove("main-1").wait(60)

    assert scene.actions == ["RestartJob"]
    assert ending(scene.run().succeed("main-0", "main-1").job).code == 0


def test_a_suspended_job_has_no_result():
    end = ending(pair().order("AbortJob").job)

    assert (end.code, "job resume" in end.text) == (255, True)
