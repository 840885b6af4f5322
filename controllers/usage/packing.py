"""Fits the checkpoint and the archives into their ConfigMaps. Totals are never changed."""

from msgspec.structs import replace

from pyroclast.usage import record
from pyroclast.usage.periods import Unit
from pyroclast.usage.record import Archive, Batch, Checkpoint, Rows
from pyroclast.usage.tables import Ledger, Periods, add_periods, ancestors, shrunk

MOST_ROWS = {Unit.MONTH: 20_000, Unit.DAY: 500, Unit.HOUR: 300}
"""For each period. Days and hours are only for charts."""


def batch_of(ledger: Ledger, number: int, parents: dict[str, str]) -> Batch:
    usage = {unit: _within(periods, MOST_ROWS[unit]) for unit, periods in ledger.periods.items()}
    return Batch(number, usage, dict(parents))


def packed_checkpoint(checkpoint: Checkpoint) -> bytes:
    """If the pods do not fit, a new leader starts to count them afresh from `until`."""
    encoded = record.encode(checkpoint)
    if len(encoded) > record.MOST_BYTES:
        checkpoint = Checkpoint(
            *(checkpoint.until, checkpoint.until, checkpoint.writer, checkpoint.versions),
            *(checkpoint.latest, checkpoint.closed, checkpoint.rates),
        )
        encoded = record.encode(checkpoint)
    most = MOST_ROWS[Unit.MONTH]
    while len(encoded) > record.MOST_BYTES and (most := most // 2):
        checkpoint = replace(
            checkpoint,
            latest=_smaller(checkpoint.latest, most),
            closed=checkpoint.closed and _smaller(checkpoint.closed, most),
            rates=record.rows_of(shrunk(dict(checkpoint.rates), most), digits=9),
        )
        encoded = record.encode(checkpoint)
    return encoded


def by_archive(batch: Batch, now: int) -> dict[tuple[str, Unit], Periods]:
    """What the batch adds to each archive."""
    parts: dict[tuple[str, Unit], Periods] = {}
    for unit, stored in batch.usage.items():
        for period, table in record.unpacked(stored).items():
            if period >= unit.oldest_kept(now):
                parts.setdefault((record.archive_name(unit, period), unit), {})[period] = table
    return parts


def packed_archive(archive: Archive, unit: Unit, more: Periods, batch: Batch, now: int) -> bytes:
    """The archive with its part of the batch added, and without what is too old."""
    periods = record.unpacked(archive.usage)
    add_periods(periods, more)
    periods = {period: each for period, each in periods.items() if period >= unit.oldest_kept(now)}
    tree = archive.parents | batch.parents
    used = {account.queue for table in periods.values() for account in table}
    parents = {q: tree[q] for queue in used for q in ancestors(queue, tree) if q in tree}
    most = MOST_ROWS[unit]
    while True:
        encoded = record.encode(Archive(batch.number, _within(periods, most), parents))
        if len(encoded) <= record.MOST_BYTES or not (most := most * 3 // 4):
            return encoded


def _smaller(batch: Batch, most: int) -> Batch:
    usage = {
        unit: _within(record.unpacked(stored), most * MOST_ROWS[unit] // MOST_ROWS[Unit.MONTH])
        for unit, stored in batch.usage.items()
    }
    return replace(batch, usage=usage)


def _within(periods: Periods, most: int) -> dict[int, Rows]:
    return record.packed({period: shrunk(each, max(1, most)) for period, each in periods.items()})
