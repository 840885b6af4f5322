"""What the controller remembers of a Job between passes."""

import pytest
from msgspec.structs import replace

from controllers.job.problem import Notice
from controllers.job.tracker import JobTracker
from pyroclast.api.meta import rfc3339
from tests.controllers.objects import START, job, pod, task

REFUSAL = Notice("FailedCreate", "over quota")
RUNNING = job(status={"state": {"phase": "Running"}})
RESTARTING = job(status={"state": {"phase": "Restarting"}, "retryCount": 1})


@pytest.fixture
def tracker():
    return JobTracker()


def observe(tracker, given=RUNNING):
    return tracker.observe(given, pods=[], group=None, queues={}, priorities={})


def terminating(phase):
    return pod(phase, metadata={"deletionTimestamp": rfc3339(START)})


def test_a_deleted_pod_is_kept_as_it_was_before_its_deletion_began(tracker):
    tracker.pod_changed(pod("Pending"), pod("Running"))
    assert observe(tracker).departed == []
    tracker.pod_changed(pod("Running"), terminating("Running"))
    tracker.pod_changed(terminating("Running"), terminating("Failed"))
    tracker.pod_changed(terminating("Failed"), None)
    assert observe(tracker).departed == [pod("Running")]


def test_a_deletion_is_shown_until_a_status_that_counts_it_is_stored(tracker):
    tracker.pod_changed(pod(), None)
    observe(tracker)
    observed = observe(tracker)
    assert observed.departed == [pod()]
    tracker.status_stored(observed)
    assert observe(tracker).departed == []


def test_a_deletion_during_a_write_is_kept_for_the_next_pass(tracker):
    late = pod(metadata={"uid": "p2"})
    tracker.pod_changed(pod(), None)
    observed = observe(tracker)
    tracker.sending_status(observed, RESTARTING.status)
    tracker.pod_changed(late, None)
    tracker.status_stored(observed)
    assert observe(tracker, RESTARTING).departed == [late]


def test_a_write_without_an_answer_counts_once_the_job_shows_it(tracker):
    tracker.pod_changed(pod(), None)
    tracker.sending_status(observe(tracker), RESTARTING.status)
    assert observe(tracker, RUNNING).departed == [pod()]
    assert (
        observe(tracker, replace(RESTARTING, status=replace(RESTARTING.status, running=1))).departed
        == []
    )


def test_the_spec_is_read_once_for_each_generation(tracker):
    first = observe(tracker).blueprint
    assert observe(tracker, RESTARTING).blueprint is first
    assert observe(tracker, job(metadata={"generation": 2})).blueprint not in (first, None)


def test_a_spec_that_cannot_be_run_is_a_problem(tracker):
    observed = observe(tracker, job(task("a"), task("a")))
    assert observed.blueprint is None
    assert "more than one task is named a" in observed.problem.message


def test_the_back_off_doubles_up_to_a_limit_and_a_success_resets_it(tracker):
    waits = []
    for _ in range(8):
        tracker.failed(REFUSAL, START)
        waits.append(tracker.retry_at - START)
    assert waits == [0.25, 0.5, 1, 2, 4, 8, 15, 15]
    assert observe(tracker).problem == REFUSAL
    tracker.succeeded()
    assert observe(tracker).problem is None
    tracker.failed(REFUSAL, START)
    assert tracker.retry_at == START + 0.25


def test_a_new_spec_ends_the_wait(tracker):
    observe(tracker)
    tracker.failed(REFUSAL, START)
    observe(tracker, RESTARTING)
    assert tracker.retry_at > START
    observe(tracker, job(metadata={"generation": 2}))
    assert tracker.retry_at == 0


def test_supplies_that_may_be_half_created_do_not_count_as_removed(tracker):
    served = job(plugins={"svc": []})
    blueprint = observe(tracker, served).blueprint
    tracker.supplies_removed()
    assert observe(tracker, served).supplied == ""
    tracker.creating_supplies()
    assert observe(tracker, served).supplied is None
    tracker.supplies_created(blueprint)
    tracker.creating_supplies()
    assert observe(tracker, served).supplied == blueprint.edition != ""
