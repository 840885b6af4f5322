"""Runs whose creation was late, and so met a state that their creator had not seen."""

import pytest

from controllers.cronjob.arrivals import is_new_run
from tests.controllers.cronjob.test_plan import HOUR, START, cron, planned, run


def new(hours):
    return run(hours, phase="")


def names(jobs):
    return [getattr(each, "metadata", each).name for each in jobs]


@pytest.mark.parametrize("policy", ["Allow", "Forbid", "Replace"])
def test_a_run_may_start_once_it_is_listed(policy):
    cron_job, job = cron(concurrencyPolicy=policy), new(1)
    assert is_new_run(cron_job, job)

    cron_job.status = planned(cron_job, job, after=HOUR).status

    assert not is_new_run(cron_job, job)
    assert planned(cron_job, job, after=HOUR).refuse == []


@pytest.mark.parametrize(
    ("policy", "last", "jobs", "active", "refused", "replaced", "counted"),
    [
        pytest.param("Allow", 2, [new(1)], [], ["run1"], [], 2, id="already past"),
        pytest.param("Allow", 2, [new(2)], [], ["run2"], [], 2, id="already run"),
        pytest.param("Allow", 0, [new(1), new(2)], ["run1", "run2"], [], [], 2, id="both allowed"),
        pytest.param("Forbid", 0, [new(1), new(2)], ["run2"], ["run1"], [], 2, id="later wins"),
        pytest.param("Replace", 0, [new(1), new(2)], ["run2"], ["run1"], [], 2, id="never starts"),
        pytest.param("Forbid", 1, [run(1), new(2)], ["run1"], ["run2"], [], 1, id="still due"),
        pytest.param(
            "Replace", 1, [run(1), new(2)], ["run1"], [], ["run1"], 1, id="waits to replace"
        ),
    ],
)
def test_no_run_starts_against_the_policy(policy, last, jobs, active, refused, replaced, counted):
    result = planned(cron(START + last * HOUR, concurrencyPolicy=policy), *jobs, after=2 * HOUR)

    assert [names(each) for each in (result.status.active, result.refuse, result.replace)] == [
        active,
        refused,
        replaced,
    ]
    assert result.status.last_schedule_time.timestamp() == START + counted * HOUR
    assert result.create is None
