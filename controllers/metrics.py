"""The controllers' metrics, under Volcano's names. A Job's or queue's series go when it does."""

from collections.abc import Mapping

from prometheus_client import Gauge, Histogram

from pyroclast.api.job import Job, JobPhase
from pyroclast.api.jobflow import FlowPhase
from pyroclast.api.podgroup import GroupPhase
from pyroclast.process.buckets import exponential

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
_FLOW_ENDINGS: dict[str, Gauge] = {
    phase: Gauge(
        f"volcano_jobflow_{phase.lower()}_phase_count",
        f"JobFlows of the namespace that have entered the phase {phase}.",
        ["jobflow_namespace"],
    )
    for phase in (FlowPhase.SUCCEED, FlowPhase.FAILED)
}
POD_CREATION_LATENCY = Histogram(
    "volcano_controller_job_to_pod_creation_latency_milliseconds",
    "Time from a Job's creation to the creation of each pod of its first run.",
    buckets=exponential(50, 60_000, 30),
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


def count_flow_phase(namespace: str, phase: str) -> None:
    """Note the phase that a JobFlow has just entered."""
    if gauge := _FLOW_ENDINGS.get(phase):
        gauge.labels(namespace).inc()


def forget_job(job: Job) -> None:
    for gauge in _ENDINGS.values():
        gauge.remove(job.key, job.queue)
