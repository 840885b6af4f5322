"""PodGroups, which Volcano's metrics call jobs. A series goes when its PodGroup does."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from pyroclast.api.waits import Cause
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import STARTED
from scheduler.plugins.division import dominant_share
from scheduler.runtime.gauges import gauge, labelled

_JOB = ("job_name", "queue", "job_namespace")

_Series = dict[tuple[str, ...], float]


def families(cluster: Cluster, now: float) -> Iterator[GaugeMetricFamily]:
    causes = Counter(group.wait.cause for group in cluster.groups.values() if group.wait)
    waiting = {cause.value: causes[cause] for cause in Cause}
    yield gauge("pyroclast_waiting_groups", "Groups that wait, by cause.", "cause", waiting)
    yield GaugeMetricFamily("volcano_unschedule_job_count", "Groups that wait.", causes.total())
    yield _longest_waits(cluster, now)
    yield from _by_group(cluster)


def _longest_waits(cluster: Cluster, now: float) -> GaugeMetricFamily:
    longest = {name: 0.0 for name, node in cluster.queues.by_name.items() if node.queue}
    for group in cluster.groups.values():
        unstarted = group.wait and group.waiting_since != STARTED
        if unstarted and group.queue and (name := group.queue.name) in longest:
            longest[name] = max(longest[name], now - group.waiting_since)
    return gauge("pyroclast_longest_wait_seconds", "Of unstarted groups.", "queue_name", longest)


def _by_group(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    created: _Series = {}
    placed: _Series = {}
    shares: _Series = {}
    short: dict[str, float] = defaultdict(float)
    whole = cluster.capacity()
    for group in cluster.groups.values():
        if not (group.podgroup and group.queue and group.queue.queue):
            continue
        meta = group.podgroup.metadata
        key = (meta.name, group.queue.name, meta.namespace)
        created[key] = meta.created
        if latest := max((member.started for member in group.counted()), default=0):
            placed[key] = max(latest, meta.created)
        if group.placed:
            shares[meta.namespace, meta.name] = dominant_share(group.used, whole)
        short[meta.name] += max(0, group.min_member - group.ready) if group.wait else 0
    took = {key: (when - created[key]) * 1000 for key, when in placed.items()}
    for name, text, values in (
        ("start_time", "When the group was created.", created),
        ("last_time", "When its latest pod started.", placed),
        ("duration", "Milliseconds from the one to the other.", took),
    ):
        yield labelled(f"volcano_e2e_job_scheduling_{name}", text, _JOB, values)
    text = "The group's dominant share of the cluster."
    yield labelled("volcano_job_share", text, ("job_ns", "job_id"), shares)
    text = "Pods that a waiting group lacks of its minimum."
    yield gauge("volcano_unschedule_task_count", text, "job_id", short)
