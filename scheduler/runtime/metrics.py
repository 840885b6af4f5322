"""The scheduler's metrics, under Volcano's names where they mean the same."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pyroclast.process.buckets import exponential
from scheduler.engine.decisions import Bind, Decision, Evict
from scheduler.engine.loop import Engine
from scheduler.engine.reservations.reservations import Purpose
from scheduler.engine.state.cluster import Cluster
from scheduler.runtime.gauges import gpus, groups, queues, reserved_gpus
from scheduler.runtime.gauges.families import gauge

CONFIGURATION = Gauge(
    "pyroclast_scheduler_config_info", "The hash of the scheduler configuration in use.", ["sha256"]
)
REFUSED = Gauge(
    "pyroclast_scheduler_config_refused", "1 while the scheduler refuses its configuration file."
)
SKIPPED = Gauge(
    "pyroclast_scheduler_config_skipped",
    "Each part of the configuration that is ignored or not supported.",
    ["name"],
)
ERRORS = Gauge(
    "pyroclast_scheduler_config_errors",
    "How many ignored parts of the configuration fail `config check`.",
)
SOURCE_UP = Gauge(
    "pyroclast_load_source_up", "0 while the source of the nodes' load fails.", ["type"]
)
UNKNOWN_LOAD = Gauge(
    "pyroclast_load_unknown_nodes", "Nodes without a recent sample of their load.", ["type"]
)
EVICTIONS = Counter("pyroclast_evictions", "Pods evicted.", ["action"])
for _action in ("preempt", "reclaim", "shuffle"):
    EVICTIONS.labels(_action)  # a series that starts at 1 would hide its first rise
MOVES = Counter(
    "pyroclast_moves",
    "Pods moved to another node or GPU. They do not count as evicted.",
    ["action"],
)
MOVES.labels("consolidate")
MOVES.labels("shuffle")
QUESTIONS = Counter("pyroclast_questions", "Questions from `why` and the dashboard.", ["result"])
ANSWERING = Counter("pyroclast_answering_seconds", "CPU time spent on answering questions.")
STEP = Histogram(
    "volcano_e2e_scheduling_latency_milliseconds",
    "Time that one scheduling step takes.",
    buckets=[0.25, 0.5, *exponential(1, 5000, 20)],
)
_WAITED = Histogram(
    "pyroclast_pod_wait_seconds",
    "Time from a pod's creation to its bind.",
    buckets=[4**power for power in range(10)],
)
_TASK_LATENCY = Histogram(
    "volcano_task_scheduling_latency_milliseconds",
    "Time from a pod's creation to the choice of its node (Assumed) and to its bind (Bound).",
    ["stage"],
    buckets=exponential(50, 60_000, 30),
)
_ASSUMED, _BOUND = _TASK_LATENCY.labels("Assumed"), _TASK_LATENCY.labels("Bound")
_JOB_LATENCY = Histogram(
    "volcano_e2e_job_scheduling_latency_milliseconds",
    "Time from a group's creation to the choice of a node, for each of its pods.",
    buckets=exponential(100, 120_000, 30),
)
# It only rises, but a Counter would add `_total` to the name that dashboards query.
_PREEMPTIONS = Gauge("volcano_total_preemption_attempts", "Times that a group has preempted.")
_VICTIMS = Gauge("volcano_pod_preemption_victims", "Pods that the latest preemption evicted.")


def decided(cluster: Cluster, decisions: Iterable[Decision], now: float) -> None:
    """Count what one step of the engine has decided."""
    victims: Tally[str] = Tally()
    for decision in decisions:
        if isinstance(decision, Bind):
            pod = decision.pod
            _ASSUMED.observe(max(0, now - pod.metadata.created) * 1000)
            if (group := cluster.groups.get(pod.group_key or "")) and group.podgroup:
                _JOB_LATENCY.observe(max(0, now - group.podgroup.metadata.created) * 1000)
        elif isinstance(decision, Evict) and decision.action == "preempt":
            victims[decision.beneficiary] += 1
    for count in victims.values():
        _PREEMPTIONS.inc()
        _VICTIMS.set(count)


def bound(waited: float) -> None:
    _WAITED.observe(max(0, waited))
    _BOUND.observe(max(0, waited) * 1000)


class EngineCollector(Collector):
    """Reads the engine at each scrape, so that a scheduling step need not update these gauges."""

    def __init__(
        self,
        engine: Callable[[], Engine | None],
        clock: Callable[[], float] = time.time,
        *,
        agent: bool = False,
    ) -> None:
        self._agent = agent
        self._clock = clock
        self._engine = engine

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (engine := self._engine()) is None:
            return
        if not self._agent:  # its queue and its groups exist only in memory
            yield from queues.families(engine.cluster)
            yield from groups.families(engine.cluster, self._clock())
        yield from gpus.families(engine.cluster)
        purposes = Tally(reservation.purpose for reservation in engine.reservations.every())
        reservations = {purpose.value: float(purposes[purpose]) for purpose in Purpose}
        yield gauge(
            "pyroclast_claims",
            "Reservations. The purpose is seniority (a long wait), eviction, repair or stage.",
            "purpose",
            reservations,
        )
        text = "GPUs that are free but reserved. The purpose move is a moved pod's new place."
        idle = reserved_gpus.idle_by_purpose(engine)
        yield gauge("pyroclast_reserved_idle_gpus", text, "purpose", idle)
