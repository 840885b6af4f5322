"""Checks the types of a Python caller's arguments, so that a wrong one is named."""

import numbers
from collections.abc import Iterable

from pyroclast.client.errors import InvalidError


def text(argument: str, value: object) -> str:
    """None counts as not given."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InvalidError(argument, f"{value!r:.60} is not text")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidError(argument, f"{value!r:.60} is not valid Unicode") from None
    return value


def texts(argument: str, value: object) -> tuple[str, ...]:
    """One text or several, without the empty ones."""
    given = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    return tuple(filter(None, (text(argument, each) for each in given)))


def count(argument: str, value: object) -> int | None:
    """NumPy's integers are taken too, and None counts as not given."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise InvalidError(argument, f"{value!r:.60} is not a whole number from 0 up")
    return int(value)
