"""The controllers' metrics, under Volcano's names. A series goes when its object does."""

from collections.abc import Mapping

from prometheus_client import Gauge, Histogram

from pyroclast.api.job import Job, JobPhase
from pyroclast.api.podgroup import GroupPhase

_GROUPS = {
    phase: Gauge(
        f"volcano_queue_pod_group_{phase.lower()}_count",
        f"PodGroups of the queue that are {phase}.",
        ["queue_name"],
    )
    for phase in GroupPhase
}
# These only rise, but a Counter would add `_total` to the names that dashboards query.
_ENDINGS: dict[str, Gauge] = {
    phase: Gauge(
        f"volcano_job_{phase.lower()}_phase_count",
        f"Times that the Job became {phase}.",
        ["job_name", "queue_name"],
    )
    for phase in (JobPhase.COMPLETED, JobPhase.FAILED)
}
POD_CREATION_LATENCY = Histogram(
    "volcano_controller_job_to_pod_creation_latency_milliseconds",
    "Time from a Job's creation to the creation of each pod of its first run.",
    buckets=[50 * 2**power for power in range(14)],
)


def count_groups(queue: str, counts: Mapping[str, int]) -> None:
    for phase, gauge in _GROUPS.items():
        gauge.labels(queue).set(counts.get(phase, 0))


def forget_queue(queue: str) -> None:
    for gauge in _GROUPS.values():
        gauge.remove(queue)


def count_phase(job: Job) -> None:
    """Note the phase that `job` has just entered."""
    if gauge := _ENDINGS.get(job.phase):
        gauge.labels(job.key, job.queue).inc()


def forget_job(job: Job) -> None:
    for gauge in _ENDINGS.values():
        gauge.remove(job.key, job.queue)
