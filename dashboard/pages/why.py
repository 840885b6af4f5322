"""The panel that says why a Job or PodGroup waits."""

from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.podgroup import GroupCondition
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause

_PERMANENT = frozenset(cause for cause in Cause if cause.standing)


def is_permanent(reason: str) -> bool:
    """Whether the wait lasts until somebody changes something. False for an unknown reason."""
    return reason in _PERMANENT


def from_text(reason: str, message: str) -> Json:
    """For a reason that has no data: its message is shown whole."""
    return {
        "reason": reason,
        "standing": is_permanent(reason),
        "explanation": message,
        "advice": "",
        "place": None,
        "asOf": None,
    }


def explain(condition: GroupCondition) -> Json:
    panel = from_text(condition.reason, condition.message)
    if wait := from_condition(condition):
        panel["explanation"] = wait.details()
        panel["advice"] = wait.advice
        panel["place"] = None if wait.ahead is None else wait.ahead + 1
        panel["asOf"] = rfc3339(wait.at)
    return panel
