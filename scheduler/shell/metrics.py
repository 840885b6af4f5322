"""The scheduler's metrics, under Volcano's names where they mean the same."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause
from scheduler.arrays import Mask
from scheduler.devices.cards import Cards
from scheduler.engine.claims import Purpose
from scheduler.engine.core import Engine
from scheduler.engine.queues import QueueNode
from scheduler.engine.work import STARTED
from scheduler.plugins.division import dominant_share

CONFIGURATION = Gauge("pyroclast_scheduler_config_info", "The configuration in force.", ["sha256"])
REFUSED = Gauge("pyroclast_scheduler_config_refused", "1 while the file on disk is not in force.")
SKIPPED = Gauge("pyroclast_scheduler_config_skipped", "Named, but not in force.", ["name"])
EVICTIONS = Counter("pyroclast_evictions", "Pods evicted.", ["action"])
for _action in ("preempt", "reclaim"):
    EVICTIONS.labels(_action)  # a series that starts at 1 would hide its first rise
STEP = Histogram(
    "volcano_e2e_scheduling_latency_milliseconds",
    "Time that one step of the engine takes.",
    buckets=[0.25 * 2**power for power in range(16)],
)
_WAITED = Histogram(
    "pyroclast_pod_wait_seconds",
    "Time from a pod's creation to its bind.",
    buckets=[4**power for power in range(10)],
)
_WAITED_MILLISECONDS = Histogram(
    "volcano_task_scheduling_latency_milliseconds",
    "Time from a pod's creation to its bind.",
    buckets=[5 * 2**power for power in range(15)],
)

_QUEUE_AMOUNTS: dict[str, Callable[[QueueNode], Amounts]] = {
    "allocated": QueueNode.allocated,
    "request": lambda queue: {name: queue.demand(name) for name in queue.charged | queue.asking},
    "deserved": lambda queue: queue.deserved,
    "capacity": lambda queue: queue.capability,
    "inqueue": lambda queue: queue.expected,
}


def bound(waited: float) -> None:
    _WAITED.observe(max(0, waited))
    _WAITED_MILLISECONDS.observe(max(0, waited) * 1000)


class EngineCollector(Collector):
    """Reads the engine when scraped, so that scheduling pays nothing for these."""

    def __init__(
        self, engine: Callable[[], Engine | None], clock: Callable[[], float] = time.time
    ) -> None:
        self._clock = clock
        self._engine = engine

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (engine := self._engine()) is None:
            return
        engine.quota.divide()
        queues = [node for node in engine.cluster.queues.by_name.values() if node.queue]
        yield from _cards(engine.cluster.cards, engine.cluster.nodes.schedulable)
        yield _longest_waits(engine, queues, self._clock())
        whole = engine.cluster.capacity()
        yield from _by_resource("real_capacity", {q.name: _reach(q, whole) for q in queues})
        for name, read in _QUEUE_AMOUNTS.items():
            yield from _by_resource(name, {queue.name: read(queue) for queue in queues})
        weights = {queue.name: float(queue.weight) for queue in queues}
        yield _gauge("volcano_queue_weight", "The queue's weight.", "queue_name", weights)
        shares = {queue.name: dominant_share(queue.charged, queue.deserved) for queue in queues}
        yield _gauge("volcano_queue_share", "Use over deserved share.", "queue_name", shares)
        over = {name: float(share > 1) for name, share in shares.items()}
        yield _gauge("volcano_queue_overused", "1 while over its share.", "queue_name", over)
        causes = Tally(group.wait.cause for group in engine.cluster.groups.values() if group.wait)
        waiting = {cause.value: float(causes[cause]) for cause in Cause}
        yield _gauge("pyroclast_waiting_groups", "Groups that wait, by cause.", "cause", waiting)
        yield GaugeMetricFamily("volcano_unschedule_job_count", "Groups that wait.", causes.total())
        purposes = Tally(claim.purpose for claim in engine.claims.by_group.values())
        claims = {purpose.value: float(purposes[purpose]) for purpose in Purpose}
        yield _gauge("pyroclast_claims", "Claims that hold room.", "purpose", claims)


def _cards(cards: Cards, schedulable: Mask) -> Iterator[GaugeMetricFamily]:
    """Each unit of memory on a healthy card of a schedulable node is in one of four states."""
    rows = schedulable.nonzero()[0]
    memory, shared, full = cards.memory[rows], cards.tenants[rows] > 0, cards.room[rows] <= 0
    free = cards.free_memory[rows].clip(0, memory)
    states = {
        "used": float((memory - free).sum()),
        "idle": float(free[~shared].sum()),
        "partial": float(free[shared & ~full].sum()),
        "stranded": float(free[shared & full].sum()),
    }
    yield _gauge("pyroclast_card_memory", "Card memory, as nodes register it.", "state", states)
    yield GaugeMetricFamily(
        "pyroclast_card_fragmentation_ratio",
        "The part of free card memory that lies on cards in use.",
        float(free[shared].sum() / max(1, free.sum())),
    )


def _longest_waits(engine: Engine, queues: list[QueueNode], now: float) -> GaugeMetricFamily:
    """Only queues that exist get a series, as anybody can name one that does not."""
    longest = dict.fromkeys((queue.name for queue in queues), 0.0)
    for group in engine.cluster.groups.values():
        unstarted = group.wait and group.waiting_since != STARTED
        if unstarted and group.queue and (name := group.queue.name) in longest:
            longest[name] = max(longest[name], now - group.waiting_since)
    return _gauge("pyroclast_longest_wait_seconds", "Of unstarted groups.", "queue_name", longest)


def _reach(queue: QueueNode, whole: Amounts) -> Amounts:
    """The most that the cluster and every capability above the queue allow it."""
    return {
        name: min([most, *(above.capability.get(name, most) for above in queue.path)])
        for name, most in whole.items()
    }


def _gauge(name: str, text: str, label: str, values: dict[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _by_resource(name: str, values: dict[str, Amounts]) -> Iterator[GaugeMetricFamily]:
    for resource, unit in (("cpu", "milli_cpu"), ("memory", "memory_bytes")):
        each = {queue: float(amounts.get(resource, 0)) for queue, amounts in values.items()}
        yield _gauge(f"volcano_queue_{name}_{unit}", f"{name} {resource}.", "queue_name", each)
    scalars = GaugeMetricFamily(
        f"volcano_queue_{name}_scalar_resources", f"{name}.", labels=["queue_name", "resource"]
    )
    for queue, amounts in values.items():
        for resource in amounts.keys() - {"cpu", "memory"}:
            scalars.add_metric([queue, resource], amounts[resource])
    yield scalars
