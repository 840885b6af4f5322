"""Reading the usage record from a cluster."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from pyroclast.api import names
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError
from pyroclast.spelling import did_you_mean
from pyroclast.usage import record
from pyroclast.usage.periods import MONTHS_KEPT, Unit, month_name, parse_month
from pyroclast.usage.record import Archive, Checkpoint, Content
from pyroclast.usage.rows import Row, UsageError, checked_keys, grouped
from pyroclast.usage.tables import Periods, add_periods, ancestors, summed

_OVERDUE = 180
"""Seconds. While pods run, the controllers write several checkpoints in this time."""


class ForbiddenError(UsageError):
    """The user may not read the record."""


@dataclass(frozen=True)
class Usage:
    periods: Periods
    parents: dict[str, str]
    """The queue tree, as it last was in that time."""
    stale_since: int | None = None
    """When the controllers last counted the running pods, if they are overdue."""

    def queues(self) -> set[str]:
        """Those with usage, and all above them."""
        used = {account.queue for table in self.periods.values() for account in table}
        return {each for queue in used for each in ancestors(queue, self.parents) if each}

    def under(self, queue: str) -> "Usage":
        """The part of this queue and of all queues below it."""
        below = {
            q for q in self.queues() if queue in (*ancestors(q, self.parents), names.ROOT_QUEUE)
        }
        periods = {
            period: {account: each for account, each in table.items() if account.queue in below}
            for period, table in self.periods.items()
        }
        return Usage(periods, self.parents, self.stale_since)

    def check_queue(self, queue: str) -> None:
        """A mistyped name must not read as a bill of nothing."""
        if queue not in (known := {*self.queues(), *self.parents, names.ROOT_QUEUE}):
            hint = did_you_mean(queue, known)
            raise UsageError(f"the usage record has no queue {queue[:80]!r}{hint}")

    def rows(self, by: str | Iterable[str]) -> list[Row]:
        return grouped(summed(self.periods.values()), checked_keys(by))


def checked_month(text: str | None, now: float) -> int:
    """The start of a month such as `2026-12`, or of this one."""
    month = Unit.MONTH.around(int(now))[0] if text is None else parse_month(text)
    if month is None:
        raise UsageError(f"{str(text)[:40]!r} is not a month, such as {month_name(int(now))}")
    if month < (oldest := Unit.MONTH.oldest_kept(int(now))):
        raise UsageError(
            f"{month_name(month)} is no longer kept: the record has this month and the "
            f"{MONTHS_KEPT - 1} before it, from {month_name(oldest)}"
        )
    if month > now:
        raise UsageError(f"{month_name(month)} has not begun: it is {month_name(int(now))} in UTC")
    return month


def read_usage(
    client: BlockingClient,
    month: str | None = None,
    *,
    unit: Unit = Unit.MONTH,
    namespace: str = names.SYSTEM_NAMESPACE,
    now: float | None = None,
) -> Usage:
    """A month's usage, as a whole or by day; or that of the latest hours. It includes running work.

    Raises `UsageError` or `KubeError`.
    """
    at = int(time.time() if now is None else now)
    start, end = Unit.MONTH.around(checked_month(month, at))
    name = record.archive_name(unit, start)
    if unit is Unit.HOUR:
        start, end = unit.oldest_kept(at), unit.around(at)[1]
    while True:
        checkpoint = _get(client, namespace, record.CHECKPOINT, Checkpoint)
        if checkpoint is None:
            raise UsageError(
                f"there is no usage record: Pyroclast's controllers make ConfigMap {namespace}/"
                f"{record.CHECKPOINT} when they start"
            )
        archive = _get(client, namespace, name, Archive) or Archive()
        # If the archive has taken a later batch, part of this checkpoint is in both.
        if archive.batch <= checkpoint.latest.number or checkpoint == _get(
            client, namespace, record.CHECKPOINT, Checkpoint
        ):
            return combined(checkpoint, archive, unit, range(start, end), at)


def combined(checkpoint: Checkpoint, archive: Archive, unit: Unit, span: range, now: int) -> Usage:
    periods, parents = record.unpacked(archive.usage), archive.parents
    if (closed := checkpoint.closed) and closed.number > archive.batch:
        add_periods(periods, closed.ledger().periods[unit])
        parents = parents | closed.parents
    latest = checkpoint.latest.ledger()
    stale = bool(checkpoint.rates) and now - checkpoint.until > _OVERDUE
    for account, rate in () if stale else checkpoint.rates:
        latest.accrue(account, rate, checkpoint.until, max(now, checkpoint.until), now)
    add_periods(periods, latest.periods[unit])
    tree = checkpoint.latest.parents
    return Usage(
        {period: table for period, table in periods.items() if period in span},
        parents | tree if now in span else tree | parents,
        checkpoint.until if stale and checkpoint.until < span.stop else None,
    )


def _get(client: BlockingClient, namespace: str, name: str, kind: type[Content]) -> Content | None:
    try:
        stored = client.get(record.RECORDS, namespace, name)
        return record.decode(stored, kind) if stored else None
    except record.RecordError as error:
        raise UsageError(str(error)) from None
    except ApiError as error:
        if error.code != 403:
            raise
        raise ForbiddenError(
            f"you may not read the usage record: that needs the right to get ConfigMap {name} in "
            f"namespace {namespace}. An administrator can bind the Role {record.READER_ROLE} there"
        ) from None
