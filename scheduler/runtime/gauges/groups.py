"""PodGroups, which Volcano's metrics call jobs. A series goes when its PodGroup does."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import msgspec
from prometheus_client.core import GaugeMetricFamily

from pyroclast.api.meta import ObjectMeta
from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import STARTED
from scheduler.plugins.division import dominant_share
from scheduler.runtime.gauges.families import Series, gauge, lazy_gauge

_JOB = ("job_name", "queue", "job_namespace")


class _Group(msgspec.Struct, gc=False):
    """A copy of what the metrics need to know of one group."""

    meta: ObjectMeta
    queue: str
    missing_pods: int = 0
    """How far it is below `minMember`, if it waits."""
    last_start: float = 0
    used: Amounts | None = None
    """None unless it has pods on nodes."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.meta.name, self.queue, self.meta.namespace


def families(cluster: Cluster, now: float) -> Iterator[GaugeMetricFamily]:
    groups, causes, oldest = _copy(cluster, now)
    waiting = {cause.value: causes[cause] for cause in Cause}
    yield gauge(
        "pyroclast_waiting_groups", "Waiting PodGroups, by pending reason.", "cause", waiting
    )
    yield GaugeMetricFamily("volcano_unschedule_job_count", "Waiting PodGroups.", causes.total())
    longest = {queue: now - since for queue, since in oldest.items()}
    yield gauge(
        "pyroclast_longest_wait_seconds",
        "The longest wait of a PodGroup that has not started.",
        "queue_name",
        longest,
    )
    for name, text, series in (
        ("start_time", "When the PodGroup was created, in Unix seconds.", _creation_times),
        ("last_time", "When the PodGroup's latest pod started, in Unix seconds.", _last_starts),
        (
            "duration",
            "Milliseconds from the PodGroup's creation to its latest pod's start.",
            _durations,
        ),
    ):
        yield lazy_gauge(f"volcano_e2e_job_scheduling_{name}", text, _JOB, partial(series, groups))
    text = "A running PodGroup's largest share of any resource of the cluster."
    shares = partial(_shares, groups, dict(cluster.capacity()))
    yield lazy_gauge("volcano_job_share", text, ("job_ns", "job_id"), shares)
    text = "How many more pods a waiting PodGroup needs to reach its minimum."
    yield lazy_gauge("volcano_unschedule_task_count", text, ("job_id",), partial(_missing, groups))


def _copy(cluster: Cluster, now: float) -> tuple[list[_Group], Counter[Cause], dict[str, float]]:
    """The groups, the causes of their waits, and when each queue's oldest wait began.

    Scheduling waits for this, so it makes one pass over the groups and does little with each.
    """
    groups, causes = [], []
    oldest = {name: now for name, node in cluster.queues.by_name.items() if node.queue}
    for group in cluster.groups.values():
        if wait := group.wait:
            causes.append(wait.cause)
        if group.queue is None or (queue := group.queue.name) not in oldest:
            continue
        if wait and group.waiting_since != STARTED and group.waiting_since < oldest[queue]:
            oldest[queue] = group.waiting_since
        if group.podgroup is None or not group.served:
            continue
        groups.append(copied := _Group(group.podgroup.metadata, queue))
        if wait:
            copied.missing_pods = group.min_member - group.ready
        if group.placed or group.succeeded:
            copied.last_start = max((member.started for member in group.counted()), default=0)
            copied.used = dict(group.used) if group.placed else None
    return groups, Counter(causes), oldest


def _creation_times(groups: list[_Group]) -> Series:
    return {group.labels: group.meta.created for group in groups}


def _last_starts(groups: list[_Group]) -> Series:
    started = (group for group in groups if group.last_start)
    return {group.labels: max(group.last_start, group.meta.created) for group in started}


def _durations(groups: list[_Group]) -> Series:
    started = (group for group in groups if group.last_start)
    return {group.labels: max(0, group.last_start - group.meta.created) * 1000 for group in started}


def _shares(groups: list[_Group], capacity: Amounts) -> Series:
    return {
        (group.meta.namespace, group.meta.name): dominant_share(group.used, capacity)
        for group in groups
        if group.used is not None
    }


def _missing(groups: list[_Group]) -> Series:
    """Volcano's series has no namespace label, so groups with the same name are added up."""
    missing: Series = defaultdict(float)
    for group in groups:
        missing[group.meta.name,] += max(0, group.missing_pods)
    return missing
