import pytest

from controllers.array.plan import KEPT
from controllers.array.trial_job import trial_job
from controllers.job.problem import Notice
from pyroclast.api import arrays, submitter
from pyroclast.api.array_record import RECORD_KEY
from tests.controllers import objects
from tests.controllers.array.sweep import Sweep


def test_a_trial_is_the_arrays_spec_with_its_index():
    own = [
        {"name": "OUT", "value": "/out/$(PYROCLAST_ARRAY_INDEX)"},
        {"name": arrays.INDEX_VARIABLE},
    ]
    pod = {"initContainers": [{"name": "fetch", "env": own}]}
    annotations = {arrays.ARRAY: "0-9", arrays.RETRY: "1", submitter.USER: "ada", "note": "x"}
    array = objects.job(
        objects.task(pod=pod),
        metadata={"annotations": annotations, "labels": {"team": "a"}},
        ttlSecondsAfterFinished=5,
        volumes=[{"mountPath": "/out", "volumeClaim": {}}],
    )
    before = repr(array)
    made = trial_job(array, 7)
    labels = {arrays.NAME: "train", arrays.INDEX: "7"}
    assert made["metadata"]["labels"] == {"team": "a"} | labels
    assert made["metadata"]["annotations"] == {submitter.USER: "ada", "note": "x"}
    assert "ttlSecondsAfterFinished" not in made["spec"]
    assert made["spec"]["volumes"] == trial_job(array, 8)["spec"]["volumes"]
    template = made["spec"]["tasks"][0]["template"]
    variable = {"name": arrays.INDEX_VARIABLE, "value": "7"}
    assert template["metadata"]["labels"] == labels
    assert template["spec"]["containers"][0]["env"] == [variable]
    assert template["spec"]["initContainers"][0]["env"] == [variable, own[0]]
    assert repr(array) == before


def test_it_fills_any_room_and_keeps_a_short_line():
    sweep = Sweep("0-99999", nodes=300).settle()
    assert (len(sweep.pods), len(sweep.in_phase("Pending"))) == (300, arrays.MOST_WAITING)
    assert (sweep.array.status.running, sweep.array.status.pending) == (300, 99_700)
    gangs = Sweep("0-99", objects.task(replicas=500), nodes=0).settle()
    assert len(gangs.jobs) == 4


def test_it_shows_why_its_first_trial_waits():
    sweep = Sweep("4-6", nodes=0).settle().set(4, "Pending", "NotEnoughResources", "Full").settle()
    state = sweep.state
    assert (state.phase, state.reason) == ("Pending", "NotEnoughResources")
    assert state.message == "Trial train-4: Full"


def test_a_place_is_free_only_once_the_pods_have_gone():
    sweep = Sweep("0-2%1").settle()
    sweep.linger = True
    sweep.end("Failed", 0)
    assert (list(sweep.jobs), sweep.state.reason) == ([0], "TrialTerminating")
    sweep.pods.clear()
    assert sweep.settle().in_phase("Running") == [1]


def test_a_deleted_or_terminated_trial_has_failed_unless_it_had_succeeded():
    sweep = Sweep("0-2").settle().set(0, "Terminated")
    sweep.delete(sweep.jobs[1])
    sweep.delete(sweep.jobs[2])
    state = sweep.plan(completed={2}).status.state
    assert (state.phase, state.message) == ("Failed", "2 of 3 trials failed: 0-1")


def test_a_suspended_trial_keeps_its_place():
    sweep = Sweep("0-3%2").settle().end("Aborted", 0)
    assert sweep.in_phase("Running") == [1]
    assert sweep.state.message == "Trial train-0 waits to be resumed"


def test_a_lower_limit_stops_no_running_trial_and_starts_no_waiting_one():
    sweep = Sweep("0-9%6", nodes=3).settle().annotate(arrays.ARRAY, "0-9%2").settle()
    assert (sweep.in_phase("Running"), sweep.in_phase("Aborted")) == ([0, 1, 2], [3, 4, 5])
    assert sweep.end("Completed", 0).in_phase("Running") == [1, 2]
    assert sweep.end("Completed", 1).in_phase("Running") == [2, 3]
    sweep.nodes = 100
    assert len(sweep.annotate(arrays.ARRAY, "0-9").settle().pods) == 8


def test_other_indexes_that_got_past_the_webhook_are_ignored():
    sweep = Sweep("0-1%1").settle().annotate(arrays.ARRAY, "nonsense").settle()
    assert list(sweep.jobs) == [0]
    assert list(sweep.annotate(arrays.ARRAY, "5-9").settle().jobs) == [0, 1]


def test_a_bad_annotation_is_named_and_may_be_corrected():
    sweep = Sweep("9-0").settle()
    assert sweep.state.message.startswith("metadata.annotations[pyroclast.io/array]: the range")
    assert sweep.annotate(arrays.ARRAY, "0-1").settle().in_phase("Running") == [0, 1]


def test_a_damaged_record_runs_nothing_again():
    sweep = Sweep("0-3%1").settle()
    sweep.array.status.controlled_resources[RECORD_KEY] = "{"
    assert (sweep.settle().state.reason, list(sweep.jobs)) == ("InvalidJob", [0])


def test_a_taken_name_holds_back_only_its_own_trial():
    sweep = Sweep("0-2%1")
    sweep.taken.add("train-0")
    sweep.settle().end("Completed", 1).end("Completed", 2)
    assert (sweep.state.phase, sweep.state.reason) == ("Running", "NameTaken")
    sweep.taken.clear()
    assert sweep.settle().end("Completed", 0).state.phase == "Completed"


def test_a_refusal_is_shown_and_warned_of_once():
    sweep, refusal = Sweep("0"), Notice("FailedCreate", "no")
    sweep.store(steps := sweep.plan(problem=refusal))
    assert (steps.warning, sweep.state.reason) == (refusal, "FailedCreate")
    assert sweep.plan(problem=refusal).warning is None


def test_only_the_latest_finished_trials_are_kept_and_only_once_recorded():
    sweep = Sweep(f"0-{2 * KEPT + 19}").settle()
    for index in sorted(sweep.jobs):
        sweep.set(index, "Failed" if index % 2 else "Completed")
    assert sweep.plan().prune == []
    assert sorted(sweep.settle().jobs) == list(range(20, 2 * KEPT + 20))
    assert sweep.state.message.endswith(",37,39 and 190 more")
    assert sweep.retry().settle().in_phase("Running") == list(range(1, 2 * KEPT + 20, 2))


def test_under_a_quota_succeeded_trials_make_room_before_failed_ones_do():
    sweep = Sweep("0-3", nodes=0).settle().end("Completed", 0).end("Failed", 1, 2)
    assert sweep.plan(over_quota_since=sweep.now).prune == [sweep.jobs[0]]
    assert sweep.plan(over_quota_since=sweep.now - 30).prune == [sweep.jobs[0], sweep.jobs[1]]


def test_a_retry_of_a_running_array_leaves_later_failures_failed():
    sweep = Sweep("0-2").settle().end("Failed", 0).retry().settle().end("Failed", 1)
    assert (sweep.in_phase("Running"), str(sweep.progress.failed_indexes)) == ([0, 2], "1")


def test_a_terminated_array_cancels_the_rest_for_good():
    sweep = Sweep("0-9%2").settle().end("Failed", 0).order("TerminateJob").settle()
    assert str(sweep.progress) == "0/10 done, 1 failed, 9 cancelled"
    assert sweep.retry().settle().events[-1].reason == "RetryIgnored"
    assert (arrays.has_ended(sweep.array), sweep.pods) == (True, {})


def test_a_suspended_array_can_be_terminated_but_not_restarted():
    sweep = Sweep("0-1").settle().order("AbortJob").settle().order("RestartJob").settle()
    assert sweep.events[-1].message.endswith("does nothing to an array that is Aborted")
    assert sweep.order("TerminateJob").settle().state.phase == "Terminated"


def test_a_retry_comes_before_the_ttl():
    sweep = Sweep("0", ttlSecondsAfterFinished=0).settle().end("Failed", 0)
    assert sweep.plan().delete_array
    assert not sweep.plan(may_expire=False).delete_array
    assert not sweep.retry().plan().delete_array


def test_a_new_priority_reaches_the_trials_that_have_not_ended():
    sweep = Sweep("0-2").settle().end("Completed", 0)
    sweep.array.spec.priority_class_name = "high"
    assert sweep.plan().reprioritize == [sweep.jobs[1], sweep.jobs[2]]


def test_the_pods_of_an_orphaned_trial_hold_nothing_up():
    sweep = Sweep("0-2%1").settle()
    orphans = sweep.pods
    sweep = Sweep("0-2%1")
    sweep.pods, sweep.taken = orphans, {"train-0"}
    assert sweep.settle().in_phase("Running") == [1]
    assert sweep.order("AbortJob").settle().state.phase == "Aborted"


@pytest.mark.parametrize(("text", "expected"), [("0-2%1", [0, 1]), ("0-2%3", []), ("0-2", [])])
def test_a_trial_hands_over_only_if_another_may_wait_for_it(text, expected):
    array = Sweep(text).settle().array
    templates = [trial_job(array, index)["spec"]["tasks"][0]["template"] for index in range(3)]
    marked = [arrays.HANDS_OVER in each["metadata"]["labels"] for each in templates]
    assert marked == [index in expected for index in range(3)]


def fail_to_start(sweep, *indexes):
    for index in indexes:
        sweep.set(index, "Failed", "StartFailed", "No image").settle()
    return sweep


def test_an_array_is_suspended_when_no_trial_can_start():
    sweep = fail_to_start(Sweep("0-9%2", nodes=0).settle(), 0, 1)
    assert sweep.state.phase == "Running"
    state = fail_to_start(sweep, 2).state
    assert (state.phase, state.reason) == ("Aborted", "StartFailed")
    assert state.message == "No trial has run, and 3 could not start: No image"
    sweep.nodes = 9
    assert sweep.order("ResumeJob").settle().in_phase("Running") == [3, 4]


@pytest.mark.parametrize("phase", ["Running", "Completed", "Failed"])
def test_an_array_goes_on_if_any_trial_has_started(phase):
    sweep = Sweep("0-9%2", nodes=0).settle().end(phase, 0)
    assert fail_to_start(sweep, 1, 2, 3).state.phase == "Running"


def test_an_array_with_no_more_trials_to_come_fails_instead():
    assert fail_to_start(Sweep("0-3", nodes=0).settle(), 0, 1, 2, 3).state.phase == "Failed"
