"""The values of a trace's cells: times, sizes and names, each in the spellings that people use."""

import hashlib
import math
import re
import unicodedata
from dataclasses import replace
from fractions import Fraction

from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.quantity import parse_quantity
from simulator.input.tables import Row

_LONGEST = 100 * 365 * 86_400
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_WITH_UNIT = re.compile(r"(.*?[0-9.,]) ?([a-zA-Z%]+)")
_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_BYTES = {
    (suffix + tail).lower(): parse_quantity(f"1{suffix}")
    for suffix in ("k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti")
    for tail in ("", "B")
}
_NAME_LENGTH = 40


def with_unit(row: Row, column: str) -> tuple[Fraction, str]:
    """The number in a cell such as `1,5 GiB`, and its unit in lower case."""
    found = _WITH_UNIT.fullmatch(row.text(column))
    if found is None:
        return row.exact(column), ""
    return replace(row, cells={column: found[1]}).exact(column), found[2].lower()


def seconds(row: Row, column: str) -> float:
    text = row.text(column)
    if found := _CLOCK.fullmatch(text):
        value = int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3])
    elif ":" in text:
        raise row.error(column, "could be hours or minutes; write it as h:mm:ss")
    elif len(re.findall("[hms]+", text)) > 1:
        try:
            value = parse_duration(text.replace(" ", ""))
        except DurationError:
            value = -1
    else:
        number, unit = with_unit(row, column)
        value = float(number * _SECONDS[unit or "s"]) if (unit or "s") in _SECONDS else -1
    if not 0 <= value <= _LONGEST:
        raise row.error(column, "is not a time of up to 100 years, such as 90, 15m or 1:30:00")
    return value


def millicores(row: Row, column: str) -> int:
    number, unit = with_unit(row, column)
    if unit not in ("", "m"):
        raise row.error(column, "is not a number of CPUs, such as 2, 0.5 or 500m")
    return math.ceil(number * (1 if unit else 1000))


def size(row: Row, column: str, plain_unit: str = "") -> int:
    """Bytes. A bare number is refused unless the column has a `plain_unit`."""
    number, unit = with_unit(row, column)
    if number and (unit or plain_unit) not in _BYTES:
        raise row.error(column, "needs a unit of memory, as in 512Mi or 16Gi")
    return math.ceil(number * _BYTES.get(unit or plain_unit, 1))


def bounded(row: Row, column: str, default: int | None, least: int, most: int) -> int:
    value = row.integer(column, default)
    if not least <= value <= most:
        raise row.error(column, f"must be from {least} to {most}")
    return value


def object_name(text: str) -> str:
    """The text as a Kubernetes name. Long or non-ASCII text gets a hash, to keep names distinct."""
    text = unicodedata.normalize("NFKC", text)
    name = "-".join(re.findall("[a-z0-9]+", text.lower()))
    if text.isascii() and 0 < len(name) <= _NAME_LENGTH:
        return name
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{name[: _NAME_LENGTH - 9].rstrip('-') or 'x'}-{digest}"
