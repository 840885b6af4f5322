"""Telling a pod that will never start from one that is slow to."""

import pytest

from controllers.job.problem import Notice
from controllers.job.start_errors import RepeatedEvent, lasting_error
from pyroclast.api.meta import moment, parse
from pyroclast.api.pod import Pod
from tests.controllers.job.scene import Scene
from tests.controllers.objects import START, on, task


def said(reason, message, count, first, last):
    """From minute `first` to minute `last`."""
    first, last = (moment(START + 60 * each) for each in (first, last))
    return RepeatedEvent(
        reason=reason, message=message, count=count, first_timestamp=first, last_timestamp=last
    )


NO_SECRET = said("FailedMount", 'secret "a" not found', 15, 0, 16)
NO_IMAGE = said("BackOff", 'Back-off pulling image "a"', 70, 0, 16)
CASES = {
    "no-secret": ([NO_SECRET], NO_SECRET.message),
    "no-image": ([said("Pulling", "", 7, 0, 12), NO_IMAGE], NO_IMAGE.message),
    "not-for-long": ([said("FailedMount", "", 14, 0, 14)], None),
    "download": ([said("Pulling", "", 1, 0, 0)], None),
    "download-after-an-error": ([said("Failed", "", 3, 0, 1), said("Pulling", "", 4, 0, 2)], None),
    "download-between-errors": ([said("Pulling", "", 2, 0, 1), said("Failed", "", 2, 0, 50)], None),
    "cured": ([NO_SECRET, said("Pulling", "", 1, 17, 17)], None),
    "harmless": ([said("DNSConfigForming", "", 99, 0, 60)], None),
    "crash": ([said("BackOff", "Back-off restarting failed container", 99, 0, 60)], None),
    "no-times": ([RepeatedEvent(reason="Failed", count=99)], None),
}


@pytest.mark.parametrize(("events", "cause"), CASES.values(), ids=CASES)
def test_only_an_error_that_is_repeated_for_the_whole_time_counts(events, cause):
    assert lasting_error(Pod(), events, 15 * 60) == cause


def test_the_pods_own_words_are_preferred():
    waiting = {"waiting": {"reason": "ErrImagePull", "message": "no such tag"}}
    pod = parse({"status": {"containerStatuses": [{"state": waiting}]}}, Pod)

    assert lasting_error(pod, [NO_IMAGE], 15 * 60) == "ErrImagePull: no such tag"


def test_the_whole_gang_is_freed_and_no_policy_restarts_it():
    scene = Scene(task("a", 2), policies=[on("*", "RestartJob")]).settle()
    scene.set("a-0", "Running").set("a-1", "Pending").settle()
    steps = scene.plan(failure=Notice("StartFailed", "No image"))
    scene.job.status = steps.status

    state = scene.settle().status.state
    assert (state.phase, state.reason, state.message) == ("Failed", "StartFailed", "No image")
    assert (scene.pods, scene.group, scene.actions) == ({}, None, [])
