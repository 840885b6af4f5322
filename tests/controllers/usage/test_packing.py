"""The record stays within its ConfigMaps, and keeps its totals."""

import random

import pytest
from prometheus_client import REGISTRY

from controllers.usage import packing
from controllers.usage.metrics import Counters
from pyroclast.api.meta import parse
from pyroclast.usage import record
from pyroclast.usage.periods import Unit, month_number, month_start, parse_month
from pyroclast.usage.reading import checked_month, combined
from pyroclast.usage.rows import UsageError, checked_keys, grouped
from pyroclast.usage.tables import OTHER, Account, Ledger

NOW = parse_month("2026-12") + 5000


def stored(encoded, kind):
    assert len(encoded) <= record.MOST_BYTES
    return record.decode(parse(record.body(encoded), record.Stored), kind)


def crowd(count):
    chance = random.Random(1)
    return {
        Account(f"q{n % 5}", chance.randbytes(20).hex(), "ns", "H100"): [n + 1, 2, 3, 0, 0, 0]
        for n in range(count)
    }


def test_beyond_the_bound_small_users_are_merged_and_totals_stay(monkeypatch):
    monkeypatch.setattr(record, "MOST_BYTES", 20_000)
    table, month = crowd(2000), Unit.MONTH.around(NOW)[0]
    ledger = Ledger()
    ledger.periods[Unit.MONTH][month] = table
    batch = packing.batch_of(ledger, 1, {})
    pods = [record.Pods((), {account.user: NOW for account in table})]

    archive = packing.packed_archive(record.Archive(), Unit.MONTH, {month: table}, batch, NOW)
    checkpoint = packing.packed_checkpoint(record.Checkpoint(0, NOW, latest=batch, pods=pods))

    checkpoint = stored(checkpoint, record.Checkpoint)
    assert (checkpoint.since, checkpoint.pods) == (NOW, [])
    for kept in (stored(archive, record.Archive).usage, checkpoint.latest.usage[Unit.MONTH]):
        rows = dict(kept[month])
        keys = ["queue", "namespace", "model"]
        assert grouped(rows, keys) == grouped(table, keys)
        assert rows[max(table, key=table.get)][0] == 2000
        assert OTHER in {account.user for account in rows}


def test_a_month_lasts_until_the_fourteenth_after_it():
    archives, first = {}, month_number(NOW)
    for number in range(first, first + 30):
        ledger, now = Ledger(), month_start(number) + 3600
        ledger.accrue(Account("q", "u", "n", ""), (0, 1, 0), now - 3600, now, now)
        batch = packing.batch_of(ledger, now, {"q": "lab", "unused": "root"})
        for (name, unit), more in packing.by_archive(batch, now).items():
            old = archives.get(name, record.Archive())
            archives[name] = stored(packing.packed_archive(old, unit, more, batch, now), type(old))
    assert {record.CHECKPOINT, *archives} == set(record.all_names())
    months = [at for name, each in archives.items() if "months" in name for at in each.usage]
    assert sorted(months) == [month_start(n) for n in range(first + 16, first + 30)]
    assert archives[record.archive_name(Unit.MONTH, now)].parents == {"q": "lab"}


@pytest.mark.parametrize(("late", "hours", "stale"), [(90, 1, None), (9000, 0, NOW)])
def test_running_work_counts_until_now_unless_the_controllers_are_overdue(late, hours, stale):
    checkpoint = record.Checkpoint(0, NOW, rates=[(Account("q", "u", "n", "T4"), [40, 0, 0])])
    usage = combined(checkpoint, record.Archive(), Unit.MONTH, range(2**32), NOW + late)
    assert (sum(row["gpuHours"] for row in usage.rows("user")), usage.stale_since) == (hours, stale)
    with pytest.raises(UsageError, match="no queue 'nope'"):
        usage.check_queue("nope")


@pytest.mark.parametrize(
    ("month", "error"),
    [
        ("2026-13", "not a month"),
        ("", "not a month"),
        ("2025-10", "from 2025-11"),
        ("2027-01", "not begun"),
    ],
)
def test_a_bad_month_is_refused(month, error):
    with pytest.raises(UsageError, match=error):
        checked_month(month, NOW)


def test_keys_are_read_as_people_type_them():
    assert checked_keys("Queue, user,,queue") == ("queue", "user")
    with pytest.raises(UsageError, match="did you mean user"):
        checked_keys("users")


def test_a_counter_never_falls_and_comes_right():
    counters, seen = Counters(), []
    for seconds in (10, -4, 3, 5):
        counters.add({Account("counted", "ann", "n", "T4"): [seconds, 0, 0, 0, 0, 0]})
        labels = {"queue_name": "counted", "model": "T4"}
        seen.append(REGISTRY.get_sample_value("pyroclast_usage_gpu_seconds_total", labels))
    assert seen == [10, 10, 10, 14]
