import pytest

from controllers.cronjob.plan import Observed, plan
from pyroclast.api.cronjob import SCHEDULED_TIMESTAMP, CronJob
from pyroclast.api.job import Job
from pyroclast.api.meta import moment, parse, rfc3339

START = 1_800_000_000  # 08:00 UTC, on the hour
HOUR = 3600


def cron(last=None, **spec):
    metadata = {"name": "c", "namespace": "n", "uid": "u", "creationTimestamp": rfc3339(START)}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"queue": "q"}}
    spec = {"schedule": "@hourly", "jobTemplate": template, **spec}
    status = {"lastScheduleTime": last and rfc3339(last)}
    return parse({"metadata": metadata, "spec": spec, "status": status}, CronJob)


def run(hours, phase="Running", due=None):
    time = rfc3339(START + hours * HOUR)
    annotations = {SCHEDULED_TIMESTAMP: due or time}
    metadata = {"name": f"run{hours}", "creationTimestamp": time, "annotations": annotations}
    metadata["uid"] = str(hours)
    status = {"state": {"phase": phase, "lastTransitionTime": time}}
    return parse({"metadata": metadata, "status": status}, Job)


def planned(cron_job, *jobs, after, taken=False):
    return plan(Observed(cron_job, list(jobs), lambda _: taken), START + after)


def reasons(result):
    return [reason for reason, _ in result.warnings]


def test_it_sleeps_until_the_first_run():
    result = planned(cron(), after=HOUR - 0.5)
    assert (result.create, result.wake_at) == (None, START + HOUR)


def test_the_job_carries_its_due_time_in_the_zone():
    result = planned(cron(timeZone="Asia/Kolkata"), after=HOUR)
    metadata = result.create["metadata"]
    assert metadata["name"] == f"c-{(START + 1800) // 60}"
    assert metadata["annotations"] == {SCHEDULED_TIMESTAMP: "2027-01-15T14:00:00+05:30"}
    assert (metadata["labels"], metadata["ownerReferences"][0]["uid"]) == ({"a": "b"}, "u")
    assert result.create["spec"] == {"queue": "q"}


def test_runs_within_a_minute_are_named_by_the_second():
    result = planned(cron(schedule="@every 5s"), after=12)
    assert (result.create["metadata"]["name"], result.wake_at) == (f"c-{START + 10}", START + 15)


@pytest.mark.parametrize(("hours", "warned"), [(5, []), (100_000, ["TooManyMissedTimes"])])
def test_only_the_latest_missed_run_starts(hours, warned):
    result = planned(cron(), after=hours * HOUR + 5)
    assert result.create["metadata"]["name"] == f"c-{START // 60 + hours * 60}"
    assert reasons(result) == warned


def test_a_run_whose_status_write_was_lost_is_not_repeated_or_replaced():
    result = planned(cron(concurrencyPolicy="Replace"), run(1), after=HOUR + 5)
    assert (result.create, result.replace) == (None, [])
    assert result.status.last_schedule_time == moment(START + HOUR)


def test_a_recorded_run_is_not_repeated_when_its_job_is_gone_or_the_clock_is_set_back():
    for now in (HOUR + 5, HOUR - 500):
        result = planned(cron(last=START + HOUR), after=now)
        assert (result.create, result.wake_at) == (None, START + 2 * HOUR)


@pytest.mark.parametrize("due", ["nonsense", "9999-01-01T00:00:00Z"])
def test_an_edited_annotation_cannot_stop_the_schedule(due):
    assert planned(cron(), run(1, due=due), after=2 * HOUR).create


@pytest.mark.parametrize(
    ("policy", "phase", "creates", "replaces"),
    [
        ("Allow", "Running", True, False),
        ("Forbid", "Aborted", False, False),
        ("Forbid", "Terminated", True, False),
        ("Replace", "Pending", True, True),
    ],
)
def test_concurrency(policy, phase, creates, replaces):
    result = planned(cron(concurrencyPolicy=policy), run(1, phase), after=2 * HOUR)
    assert (bool(result.create), bool(result.replace)) == (creates, replaces)


@pytest.mark.parametrize(("late", "warned"), [(10.9, []), (11, ["MissSchedule"])])
def test_starting_deadline(late, warned):
    result = planned(cron(startingDeadlineSeconds=10), after=HOUR + late)
    assert (reasons(result), bool(result.create)) == (warned, not warned)


def test_history_is_trimmed_oldest_first_even_when_suspended():
    phases = ["Completed", "Terminated", "Completed", "Failed", "Running"]
    jobs = [run(hours, phase) for hours, phase in enumerate(phases, 1)]
    result = planned(cron(suspend=True, successfulJobsHistoryLimit=1), *jobs[::-1], after=9 * HOUR)
    assert [job.metadata.name for job in result.trim] == ["run1", "run2"]
    assert [each.name for each in result.status.active] == ["run5"]
    assert result.status.last_successful_time == moment(START + 3 * HOUR)
    assert (result.create, result.wake_at) == (None, None)


def test_anothers_job_with_the_name_skips_one_run():
    result = planned(cron(), after=HOUR, taken=True)
    assert (result.create, reasons(result)) == (None, ["NameTaken"])
    assert result.status.last_schedule_time == moment(START + HOUR)


def test_a_bad_schedule_that_was_stored_is_reported():
    assert reasons(planned(cron(schedule="often"), after=HOUR)) == ["InvalidSchedule"]
