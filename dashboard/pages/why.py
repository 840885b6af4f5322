"""The scheduler's stored reason for a wait, taken apart for display."""

import re

from pyroclast.api.meta import Json
from pyroclast.api.waits import Cause, split_advice

_PLACE = re.compile(r" It is number ([0-9]{1,9}) in its queue's line\.")
_DATE = re.compile(r" \(As of ([0-9TZ:-]+)\.\)$")
_STANDING = frozenset(cause for cause in Cause if cause.standing)


def is_standing(reason: str) -> bool:
    """Whether somebody must change something. Another scheduler's reasons are not known to."""
    return reason in _STANDING


def explain(reason: str, message: str) -> Json:
    explanation, advice = split_advice(message)
    place, date = _PLACE.search(explanation), _DATE.search(explanation)
    return {
        "reason": reason,
        "standing": is_standing(reason),
        "explanation": _DATE.sub("", _PLACE.sub("", explanation)),
        "advice": advice,
        "place": int(place[1]) if place else None,
        "asOf": date[1] if date else None,
    }
