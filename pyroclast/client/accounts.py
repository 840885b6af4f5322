"""Queues and usage, as small objects."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from pyroclast.api.meta import rfc3339
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.client import objects
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import InvalidError
from pyroclast.kube import nesting
from pyroclast.kube.errors import KubeError
from pyroclast.usage import periods, reading, rows

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class QueueInfo:
    """A queue as it was when it was read."""

    name: str
    state: str
    """Open, Closing or Closed. Only an open queue takes work."""
    parent: str | None
    weight: int
    waiting: int
    """How many of its jobs have not started."""
    running: int
    allocated: dict[str, str]
    """What its pods hold, by resource."""
    capability: dict[str, str]
    """The most that they may hold."""
    model: Queue = field(repr=False)
    """Its `metadata`, `spec` and `status`, typed."""


@dataclass(frozen=True)
class UsageRow:
    """Hours in one month. A key that the rows are not grouped by is None."""

    queue: str | None
    user: str | None
    namespace: str | None
    model: str | None
    """The model of GPU."""
    gpu_hours: float
    cpu_hours: float
    memory_gib_hours: float
    lost_gpu_hours: float
    """The part of `gpu_hours` that evictions threw away; likewise the next two."""
    lost_cpu_hours: float
    lost_memory_gib_hours: float

    @classmethod
    def of(cls, row: rows.Row) -> "UsageRow":
        whole: rows.Row = dict.fromkeys(rows.KEYS) | row
        return cls(*(whole[name] for name in (*rows.KEYS, *rows.FIGURES)))


def list_queues(cluster: Cluster) -> list[QueueInfo]:
    found = []
    for stored in objects.read_all(cluster, QUEUES):
        try:
            found.append(_queue_info(nesting.decode(stored, Queue)))
        except msgspec.ValidationError as error:
            cluster.warn(f"cannot read a queue: {error}")
    return found


def _queue_info(queue: Queue) -> QueueInfo:
    status = queue.status
    return QueueInfo(
        name=queue.metadata.name,
        state=str(queue.state),
        parent=queue.parent,
        weight=queue.spec.weight,
        waiting=status.pending + status.inqueue,
        running=status.running,
        allocated={name: str(amount) for name, amount in status.allocated.items()},
        capability={name: str(amount) for name, amount in queue.spec.capability.items()},
        model=queue,
    )


def month_usage(
    cluster: Cluster, month: str | None, by: str | Iterable[str], queue: str, system_namespace: str
) -> tuple[reading.Usage, tuple[str, ...], str]:
    """The usage, the keys to group it by, and the month's name."""
    keys = _checked("by", lambda: rows.checked_keys(by))
    name = periods.month_name(_checked("month", lambda: reading.checked_month(month, time.time())))
    found = _checked(
        "", lambda: reading.read_usage(cluster.client, name, namespace=system_namespace)
    )
    if queue:
        _checked("queue", lambda: found.check_queue(queue))
        found = found.under(queue)
    if found.stale_since:
        until = rfc3339(found.stale_since)
        cluster.warn(f"usage is recorded only up to {until}. Are the controllers down?")
    return found, keys, name


def _checked(argument: str, read: Callable[[], _Value]) -> _Value:
    try:
        return read()
    except rows.UsageError as error:
        raise InvalidError(argument, str(error)) if argument else KubeError(str(error)) from None
