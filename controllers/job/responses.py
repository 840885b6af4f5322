"""Which of a Job's policies responds to an event."""

from typing import NamedTuple

from controllers.job.record import Slot
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import Job, JobEvent, Policy


class Cause(NamedTuple):
    """An event, such as PodFailed, that a policy may respond to."""

    at: float
    slot: Slot
    event: str
    exit_codes: frozenset[int] = frozenset()


class Response(NamedTuple):
    action: str
    timeout: float


def respond(job: Job, cause: Cause) -> Response | None:
    task = next((task for task in job.spec.tasks if task.name == cause.slot.task), None)
    for policy in (*(task.policies if task else ()), *job.spec.policies):
        if _matches(policy, cause):
            try:
                return Response(policy.action, parse_duration(policy.timeout or "0"))
            except DurationError:
                continue  # `Blueprint` reports the invalid timeout
    return None


def _matches(policy: Policy, cause: Cause) -> bool:
    if cause.event == JobEvent.POD_PENDING and not policy.timeout:
        return False
    events = policy.all_events
    return cause.event in events or JobEvent.ANY in events or policy.exit_code in cause.exit_codes
