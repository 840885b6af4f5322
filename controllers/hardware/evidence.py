"""What a Job's history says for and against the nodes and GPUs that it ran on."""

from collections.abc import Iterator
from typing import NamedTuple

from controllers.job.blame import after_a_gap, follows_another
from pyroclast.api.attempts import PodRun, Reason, read_history
from pyroclast.api.job import Job
from pyroclast.api.node_failures import Failure, digest
from pyroclast.api.submitter import charged_to


class Finding(NamedTuple):
    node: str
    failure: Failure
    counts: bool
    """False if the pod only followed another. That can come to light after it was counted."""


class Success(NamedTuple):
    at: int
    work: str
    node: str
    gpus: tuple[str, ...]


def findings(job: Job) -> Iterator[Finding]:
    """The runs that exited with an error. An OOM kill, a deadline or an eviction is not one."""
    uid, work = job.metadata.uid, work_of(job)
    for attempt in read_history(job.status).attempts:
        unclear = after_a_gap(attempt)
        for run in attempt.pods:
            if run.reason == Reason.ERROR and run.node and run.ended and run is not unclear:
                at = int(run.ended.timestamp())
                started = run.started and int(run.started.timestamp())
                run_id = digest(uid, attempt.number, run.task, run.index, started, at)
                failure = Failure(at, run_id, digest(uid), work, _gpus(run))
                yield Finding(run.node, failure, not follows_another(run, attempt))


def successes(job: Job) -> Iterator[Success]:
    work = work_of(job)
    for attempt in read_history(job.status).attempts:
        for run in attempt.pods:
            if run.reason == Reason.COMPLETED and run.node and run.ended:
                yield Success(int(run.ended.timestamp()), work, run.node, _gpus(run))


def work_of(job: Job) -> str:
    """A sweep's Jobs differ in their names and arguments, but not in this."""
    images = set()
    for task in job.spec.tasks:
        match task.template:
            case {"spec": {"containers": [*containers]}}:
                images |= {str(c.get("image")) for c in containers if isinstance(c, dict)}
    return digest(charged_to(job.metadata), job.metadata.namespace, sorted(images))


def _gpus(run: PodRun) -> tuple[str, ...]:
    return tuple(map(digest, run.gpus))
