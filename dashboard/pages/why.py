"""The panel that says why a Job or PodGroup waits."""

from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.podgroup import GroupCondition
from pyroclast.api.questions import GroupAnswer
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause, Wait

_PERMANENT = frozenset(cause for cause in Cause if cause.needs_a_change)


def is_permanent(reason: str) -> bool:
    """Whether the wait lasts until somebody changes something. False for an unknown reason."""
    return reason in _PERMANENT


def from_text(reason: str, message: str, source: str = "stored") -> Json:
    """For a reason that has no data: its message is shown whole.

    `source` is `scheduler` for its answer of this moment, `stored` for what it last stored, and
    `controllers` for a problem that the Job controller reports.
    """
    return {
        "source": source,
        "reason": reason,
        "standing": is_permanent(reason),
        "explanation": message,
        "advice": "",
        "asOf": None,
    }


def stored(condition: GroupCondition, now: float) -> Json:
    """It has no place in line, since that changes without being stored."""
    if wait := from_condition(condition):
        return _from_wait(wait.without_a_past_start(now), "stored")
    return from_text(condition.reason, condition.message)


def live(answer: GroupAnswer) -> Json | None:
    if answer.wait is None:
        return None
    panel = _from_wait(answer.wait, "scheduler")
    panel["explanation"] = f"{answer.wait.details()} {answer.wait.place()}".rstrip()
    return panel


def _from_wait(wait: Wait, source: str) -> Json:
    return from_text(wait.cause, wait.details(), source) | {
        "standing": wait.cause.needs_a_change or not wait.ends_by_itself,
        "advice": wait.advice,
        "asOf": rfc3339(wait.at),
    }
