"""The stored format: compressed JSON in a fixed set of ConfigMaps.

The checkpoint has the running pods and the latest usage. Once an hour that usage becomes a batch,
which is added to the archives: one for each month's totals, one for its days, and one for the
latest hours. An archive notes the last batch that it took, so none is added twice.
"""

import base64
import binascii
import zlib
from typing import TypeVar

import msgspec

from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.resource_claims import Allocation
from pyroclast.usage.periods import MONTHS_KEPT, Unit, month_number
from pyroclast.usage.tables import Account, Ledger, Periods, Seconds, Size, Table, add_periods

VERSION = "1"
CHECKPOINT = "pyroclast-usage"
LABEL = "pyroclast.io/usage"
READER_ROLE = "pyroclast-usage-reader"
MOST_BYTES = 1_000_000
"""Kubernetes lets a ConfigMap hold 1 MiB."""
_KEY = "usage.json.zlib"

Rows = list[tuple[Account, Seconds]]
Charge = tuple[tuple[Account, Size], ...]
"""What a pod is charged for each second. It has a part for each GPU model."""


class RecordError(Exception):
    """A ConfigMap of the record that cannot be read."""


class Stored(Object):
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}


RECORDS = Resource("v1", "ConfigMap", "configmaps", Stored)


class Batch(msgspec.Struct):
    """Usage that the archives may not have yet."""

    number: int = 0
    usage: dict[Unit, dict[int, Rows]] = {}
    parents: dict[str, str] = {}
    """Of queues."""

    def ledger(self) -> Ledger:
        ledger = Ledger()
        for unit, stored in self.usage.items():
            add_periods(ledger.periods[unit], unpacked(stored))
        return ledger


class Pods(msgspec.Struct, array_like=True):
    """Bound pods that have the same charge."""

    charge: Charge
    starts: dict[str, int]
    """By the end of its UID, when each pod started. 0 if it has not."""


class ClaimUser(msgspec.Struct, array_like=True):
    """A pod that uses a shared claim."""

    charge: Charge
    """What the claim's GPUs cost while this pod pays for them."""
    start: int
    end: int | None = None


class SharedClaim(msgspec.Struct, array_like=True):
    users: dict[str, ClaimUser] = {}
    """By the end of its UID, each pod that is bound or has lately ended."""
    paid_until: int = 0
    """Pods that are no longer listed have paid up to this time."""


class ReservedClaim(msgspec.Struct, array_like=True):
    pod_uid: str
    name: str
    claim_id: str
    """The end of its UID."""
    allocation: Allocation


class Checkpoint(msgspec.Struct):
    since: int
    """Nothing before this time is counted."""
    until: int
    """Running pods are counted up to this time."""
    writer: str = ""
    versions: dict[str, int] = {}
    """By kind, the resource version up to which changes are counted."""
    latest: Batch = msgspec.field(default_factory=Batch)
    """It still grows. Its number is that of the batch before it."""
    closed: Batch | None = None
    """It is being added to the archives."""
    rates: Rows = []
    """What the running pods use in each second."""
    pods: list[Pods] = []
    evicted: list[str] = []
    """Those of `pods` whose work will be lost."""
    evictions: dict[str, int] = {}
    """By PodGroup, when it lost a pod that has not been replaced."""
    bound_before: int = 0
    """A pod that was bound before this time and is not in `pods` has been counted."""
    counted: dict[str, int] = {}
    """Other pods that have ended and been counted, with the times of their binds."""
    claims: dict[str, SharedClaim] = {}
    """By the end of its UID, each ResourceClaim with GPUs that pods may share."""
    reserved: list[ReservedClaim] = []
    """Claims of pods that are not in `pods` yet. A claim that is cleared lists no devices."""
    guessed: list[str] = []
    """Those of `pods` whose charge is a guess, as their group, node or claim was not seen yet."""


class Archive(msgspec.Struct):
    batch: int = 0
    usage: dict[int, Rows] = {}
    parents: dict[str, str] = {}


Content = TypeVar("Content", Checkpoint, Archive)


def archive_name(unit: Unit, period: int) -> str:
    """A month takes the place of the one 14 months before it, so a Role can list all the names."""
    slot = "" if unit is Unit.HOUR else f"-{month_number(period) % MONTHS_KEPT}"
    return f"{CHECKPOINT}-{unit}{slot}"


def all_names() -> list[str]:
    slots = [(unit, slot) for unit in (Unit.MONTH, Unit.DAY) for slot in range(MONTHS_KEPT)]
    monthly = (f"{CHECKPOINT}-{unit}-{slot}" for unit, slot in slots)
    return [CHECKPOINT, archive_name(Unit.HOUR, 0), *monthly]


def rows_of(table: Table, digits: int = 3) -> Rows:
    rounded = ((account, [round(each, digits) for each in table[account]]) for account in table)
    return sorted(row for row in rounded if any(row[1]))


def packed(periods: Periods) -> dict[int, Rows]:
    return {period: rows for period, table in periods.items() if (rows := rows_of(table))}


def unpacked(stored: dict[int, Rows]) -> Periods:
    return {period: {key: list(each) for key, each in rows} for period, rows in stored.items()}


def encode(content: Checkpoint | Archive) -> bytes:
    return zlib.compress(msgspec.json.encode(content), 3)


def body(encoded: bytes) -> Json:
    """The fields of a ConfigMap that holds this."""
    return {"data": {"version": VERSION}, "binaryData": {_KEY: base64.b64encode(encoded).decode()}}


def decode(stored: Stored, kind: type[Content]) -> Content:
    version = stored.data.get("version")
    if version and version != VERSION:
        raise RecordError(
            f"ConfigMap {stored.key} has format {version[:20]}, and this version of Pyroclast "
            f"reads format {VERSION}"
        )
    try:
        text = zlib.decompress(base64.b64decode(stored.binary_data.get(_KEY, "")))
        return msgspec.json.decode(text, type=kind)
    except (binascii.Error, zlib.error, msgspec.DecodeError, RecursionError) as error:
        raise RecordError(
            f"ConfigMap {stored.key} is damaged ({error}): restore it from a backup, or delete it"
        ) from None
