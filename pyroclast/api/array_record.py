"""What the controller must remember of an array, kept in its `status.controlledResources`.

A set of trials is an integer with one bit for each, the lowest index first. It is stored
compressed: under 100 bytes if it has a pattern, and 17 KB for a random half of 100,000 trials.
"""

import base64
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from pyroclast.api.job import JobStatus
from pyroclast.api.limits import MAX_TRIALS
from pyroclast.api.meta import Model

RECORD_KEY = "pyroclast.io/trials"
_SETS = ("active", "held", "ended", "failed")


@dataclass
class ArrayRecord:
    indexes: str
    """As they were when the array began. The bits of the sets stand for these."""
    limit: int | None = None
    """The last valid limit on the trials that run at once."""
    active: int = 0
    """Trials that have a Job and have not ended. A trial's Job does nothing until it is here."""
    held: int = 0
    """Active trials that the array keeps suspended."""
    ended: int = 0
    failed: int = 0
    """Ended trials that did not succeed."""
    retry: int = 0
    """The number of the last request to retry that was carried out."""
    command: str = ""
    """The UID of the last Command carried out."""
    priority_class: str = ""
    """The last one that was passed on to all active trials."""


class _Stored(Model):
    indexes: str
    limit: int | None = None
    active: str = ""
    held: str = ""
    ended: str = ""
    failed: str = ""
    retry: int = 0
    command: str = ""
    priority_class: str = ""


def read_record(status: JobStatus) -> ArrayRecord | None:
    """None if there is none, or it is unreadable."""
    try:
        stored = msgspec.json.decode(status.controlled_resources.get(RECORD_KEY, ""), type=_Stored)
        fields = msgspec.structs.asdict(stored)
        fields |= {name: _unpacked(fields[name]) for name in _SETS}
        return ArrayRecord(**fields)
    except (ValueError, RecursionError, zlib.error):
        return None


def write_record(record: ArrayRecord) -> str:
    fields = dict(vars(record))
    fields |= {name: _packed(fields[name]) for name in _SETS}
    return msgspec.json.encode(_Stored(**fields)).decode()


def positions(trials: int) -> Iterator[int]:
    """The bits that are set, lowest first."""
    digits = f"{trials:b}"[::-1]
    at = -1
    while (at := digits.find("1", at + 1)) >= 0:
        yield at


def _packed(trials: int) -> str:
    data = trials.to_bytes((trials.bit_length() + 7) // 8, "little")
    return base64.b64encode(zlib.compress(data)).decode() if trials else ""


def _unpacked(text: str) -> int:
    if not text:
        return 0
    reader = zlib.decompressobj()
    data = reader.decompress(base64.b64decode(text), MAX_TRIALS // 8 + 1)
    if not reader.eof:
        raise ValueError("cut short, or more trials than an array can have")
    return int.from_bytes(data, "little")
