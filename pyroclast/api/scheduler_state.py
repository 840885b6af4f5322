"""The ConfigMap in which the scheduler keeps its own state, such as `volcano-scheduler-state`.

Each key of the ConfigMap holds one record, a JSON object. The records defined here are the
scheduler's. Any other key is the name of a plugin, which defines its own record.
"""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from pyroclast.api.core import Data
from pyroclast.api.meta import Json

Entry = TypeVar("Entry")
Records = dict[str, Json]
"""The ConfigMap's records by key."""


class StoredEviction(msgspec.Struct):
    """Evictions under way for one PodGroup. A restarted scheduler finishes them."""

    uid: str
    """The PodGroup's UID."""
    victims: list[str]
    """The UIDs of the pods to evict."""


class StoredReservation(msgspec.Struct):
    """For display only: a restarted scheduler plans its reservations again."""

    purpose: str = ""
    nodes: dict[str, list[str]] = {}
    """The reserved nodes by name, each with the UUIDs of its reserved GPUs."""


@dataclass(frozen=True)
class Table(Generic[Entry]):
    """A record that maps names to entries of one type."""

    key: str
    entry: type[Entry]

    def read(self, records: Records) -> dict[str, Entry]:
        """Leaves out any entry that cannot be read."""
        entries = {}
        for name, value in records.get(self.key, {}).items():
            with contextlib.suppress(msgspec.ValidationError):
                entries[name] = msgspec.convert(value, self.entry)
        return entries

    def record(self, entries: Mapping[str, Entry]) -> Records:
        return {self.key: msgspec.to_builtins(entries)}


EVICTIONS = Table("evictions", StoredEviction)
"""By PodGroup, as `namespace/name`."""
RESERVATIONS = Table("claims", StoredReservation)
"""By PodGroup, as `namespace/name`."""
SHARES = Table("shares", dict[str, int])
"""By queue, its deserved amount of each resource. For display only."""
CONFIGURATION = Table("configuration", str)
"""Has one entry, `CONFIGURATION_TEXT`."""
CONFIGURATION_TEXT = "text"
"""The last configuration file that the scheduler accepted."""


def config_map_name(scheduler_name: str) -> str:
    return f"{scheduler_name}-scheduler-state"


def decode_records(config_map: Data | None) -> Records:
    """Leaves out any key that does not hold a JSON object."""
    records = {}
    for key, text in config_map.data.items() if config_map else ():
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(text), dict):
                records[key] = record
    return records


def encode_records(records: Records) -> dict[str, str]:
    """The ConfigMap's `data`."""
    return {key: json.dumps(record) for key, record in records.items()}
