"""A CronJob's Job that arrives after its time has been counted."""

import pytest

from admission.cron_runs import late_run_problems
from admission.review import Context
from admission.settings import Settings
from pyroclast.api.cronjob import CRON_JOBS, SCHEDULED_TIMESTAMP, CronJob
from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from tests.admission.reviews import Facts

STATUS = {"lastScheduleTime": "2026-01-01T12:00:00Z"}
TICK = parse({"metadata": {"name": "tick", "uid": "1"}, "status": STATUS}, CronJob)


@pytest.mark.parametrize(
    ("due", "owner", "late"),
    [
        ("2026-01-01T12:01:00Z", {}, False),
        ("2026-01-01T13:00:00+01:00", {}, True),
        ("2026-01-01T11:59:00Z", {}, True),
        ("noon", {}, False),
        ("2026-01-01T11:59:00Z", {"uid": "2"}, False),
        ("2026-01-01T11:59:00Z", {"name": "gone"}, False),
    ],
    ids=["next", "same", "earlier", "no time", "a namesake's", "no owner"],
)
def test_a_run(due, owner, late):
    owners = [CRON_JOBS.owner_reference(TICK) | owner]
    metadata = {"annotations": {SCHEDULED_TIMESTAMP: due}, "ownerReferences": owners}
    context = Context(Settings(), Facts(), cron_job=lambda _, name: {"tick": TICK}.get(name))

    assert any(late_run_problems(parse({"metadata": metadata}, Job), "team", context)) == late
