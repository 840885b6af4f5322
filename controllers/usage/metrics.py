"""Usage as Prometheus counters, by queue and GPU model. Users are too many to be a label."""

from prometheus_client import Counter, Gauge

from pyroclast.usage import tables
from pyroclast.usage.tables import OTHER, Account, Table

_MOST_SERIES = 500
_COUNTERS = [
    Counter(f"pyroclast_usage_{part}{name}_seconds", f"{what} {text}", ["queue_name", "model"])
    for part, text in (("", "used by pods."), ("lost_", "lost to evictions."))
    for name, what in (
        ("gpu", "Seconds of whole GPUs"),
        ("cpu", "Seconds of CPUs"),
        ("memory_gib", "Seconds of GiB of memory"),
    )
]
WRITTEN = Gauge(
    "pyroclast_usage_record_written_seconds",
    "When the usage record was last written, in Unix seconds.",
)
SIZE = Gauge("pyroclast_usage_record_bytes", "The size of the usage record's checkpoint.")


class Counters:
    """A counter cannot fall, so what a pod gets back is taken from the next increase."""

    def __init__(self) -> None:
        self._due: Table = {}

    def add(self, charged: Table) -> None:
        for account, seconds in charged.items():
            series = Account(account.queue, "", "", account.model)
            if series not in self._due and len(self._due) >= _MOST_SERIES:
                series = Account(OTHER, "", "", OTHER)
            tables.add(self._due, series, seconds)
        for series, due in self._due.items():
            for at, counter in enumerate(_COUNTERS):
                counter.labels(series.queue, series.model).inc(max(0.0, due[at]))
                due[at] = min(0.0, due[at])
