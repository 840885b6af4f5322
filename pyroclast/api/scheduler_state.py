"""The ConfigMap in which the scheduler keeps its own state, such as `volcano-scheduler-state`.

Each key of the ConfigMap holds one record, a JSON object. The records defined here are the
scheduler's, apart from the requests of `pyroclast defrag`. Any other key is the name of a plugin,
which defines its own record.
"""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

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


class StoredVictim(msgspec.Struct):
    """A PodGroup that has been evicted whole."""

    uid: str
    times: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


class StoredReservation(msgspec.Struct):
    """A restarted scheduler plans it again, so the nodes are for display only."""

    purpose: str = ""
    nodes: dict[str, list[str]] = {}
    """The reserved nodes by name, each with the UUIDs of its reserved GPUs."""


class StoredMove(msgspec.Struct):
    """A pod that is being moved, and the new place that is reserved for its replacement."""

    pod: str
    owner: str
    """Its controller, as `namespace/kind/name`."""
    role: str
    keeps_name: bool
    """Whether only a pod of the same name is its replacement."""
    group: str
    queue: str
    node: str
    request: dict[str, int]
    devices: list[tuple[str, str, list[int]]]
    """The kind and the id of each reserved device, and how much of it is reserved."""
    quota: dict[str, int]
    neighbours: list[str]
    """The UIDs of its controller's other pods on the new node. None of them is the replacement."""
    until: float
    """When the place is given up if no replacement has come."""


class PastMove(msgspec.Struct):
    """A move that was begun. It counts against the hourly budget, and starts a cool-down."""

    at: float
    pod: str
    owner: str
    newest: float
    """When the youngest pod of its group was created. A younger pod may be its replacement."""
    beneficiary: str
    """The PodGroup for which it was moved, if any."""
    replacement: str = ""
    """The UID of the pod that took the new place."""
    outcome: str = ""
    """How it ended, as a clause. Empty while it is under way."""


class StoredConsolidation(msgspec.Struct):
    """Pods were moved for a PodGroup, which has not started since."""

    uid: str
    """The PodGroup's UID."""
    pod: str
    """The UID of one of the pods that wait."""
    victims: list[str]
    """The UIDs of the pods that must go first. Empty once nothing is reserved for the group."""
    at: float
    tries: int


class PlannedMove(msgspec.Struct):
    uid: str
    pod: str
    source: str
    """The node, followed by any devices."""
    target: str


class DefragRequest(msgspec.Struct):
    """`pyroclast defrag --apply` writes this, and the scheduler adds its answer.

    Whoever may write this ConfigMap could already have any pod evicted.
    """

    group: str
    uid: str
    """The PodGroup's UID."""
    until: float = 0
    """It is ignored after this time."""
    answer: str = ""
    """What the scheduler did, or why it did nothing."""
    moves: list[PlannedMove] = []
    pod: str = ""
    """The UID of one of the pods that these moves make room for."""
    needless: bool = False
    """Whether nothing was moved because the group needs no move."""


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
VICTIMS = Table("victims", StoredVictim)
"""By PodGroup, as `namespace/name`."""
RESERVATIONS = Table("claims", StoredReservation)
"""By PodGroup, as `namespace/name`."""
RESERVED_IDLE_GPUS = Table("reserved-idle-gpus", float)
"""By the reservations' purpose, how many GPUs are free but reserved. For display only."""
MOVES = Table("moves", StoredMove)
"""By the UID of the pod."""
PAST_MOVES = Table("past-moves", PastMove)
"""By the UID of the pod."""
CONSOLIDATIONS = Table("consolidations", StoredConsolidation)
"""By PodGroup, as `namespace/name`."""
DEFRAG_PREFIX = "defrag."
"""A key that begins with this holds one `DefragRequest`."""
SHARES = Table("shares", dict[str, int])
"""By queue, its deserved amount of each resource. For display only."""
USERS = Table("users", dict[str, dict[str, float]])
"""By queue, user and per-user limit, what those nearest to a limit have. For display only."""
CONFIGURATION = Table("configuration", str)
"""Has the entries `CONFIGURATION_TEXT` and `TIME_ZONE`."""
CONFIGURATION_TEXT = "text"
"""The last configuration that the scheduler accepted, without the credentials in `metrics`."""
TIME_ZONE = "timeZone"
"""The name of the scheduler's local time zone, for a simulation. Empty if it has none."""


def defrag_requests(records: Records) -> dict[str, DefragRequest]:
    """By key. Leaves out any that cannot be read."""
    found = {key: record for key, record in records.items() if key.startswith(DEFRAG_PREFIX)}
    return Table(DEFRAG_PREFIX, DefragRequest).read({DEFRAG_PREFIX: found})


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
