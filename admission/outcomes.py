"""The hook that records how a Job's pod ended before that pod is deleted or evicted.

Without it, a pod that finished and went while the controllers were down would be run again. A
finalizer would do the same, but cost every pod a write, and hang deletions after an uninstall.
"""

import contextlib
import threading

import msgspec

from admission.review import Context, Request, Verdict
from pyroclast.api import outcomes
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ConflictError, NotFoundError

_ATTEMPTS = 10
_LOCKS = 16


def record(request: Request, context: Context) -> Verdict:
    """It refuses nothing, unless the outcome cannot be stored."""
    if request.dry_run or request.user_info.username == context.settings.controllers_user:
        return Verdict()
    if request.operation == "DELETE":
        pod = request.old(Pod)
        if pod and _job_name(pod):
            context.record_outcome(request.namespace, pod.metadata.name)
    elif request.name.rpartition("-")[2].isdecimal():  # an Eviction has only the pod's name
        context.record_outcome(request.namespace, request.name)
    return Verdict()


class Recorder:
    """Reads the pod from the API server, not from the review, which any pod could have forged."""

    def __init__(self, client: BlockingClient) -> None:
        self._client = client
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def record(self, namespace: str, name: str) -> None:
        pod = self._client.get(PODS, namespace, name) if name else None
        if pod is None or not (job_name := _job_name(pod)):
            return
        # Writes to one Job take turns, or they would conflict.
        with self._locks[hash((namespace, job_name)) % _LOCKS]:
            for _ in range(_ATTEMPTS - 1):
                with contextlib.suppress(ConflictError):
                    self._store(pod, job_name)
                    return
            self._store(pod, job_name)

    def _store(self, pod: Pod, job_name: str) -> None:
        """The pod is read after the Job, and the write names the Job's version. So an outcome
        cannot arrive after the controller has dealt with that pod and is replacing it."""
        meta = pod.metadata
        try:
            job = self._client.get(JOBS, meta.namespace, job_name)
        except msgspec.ValidationError:
            return  # the controller cannot read it either
        if job is None or not _awaits(job, pod):
            return
        current = self._client.get(PODS, meta.namespace, meta.name)
        if current and current.metadata.uid == meta.uid:
            body = {"status": {"controlledResources": outcomes.entry(pod, job.status)}}
            with contextlib.suppress(NotFoundError):
                self._client.patch(JOBS, job, body, sub="status", unchanged=True)


def _awaits(job: Job, pod: Pod) -> bool:
    """Whether the pod is this Job's, and the Job has begun and could still run it again."""
    owner, phase = pod.metadata.controller, job.status.state.phase
    going_on = bool(phase) and phase not in FINISHED_PHASES and not job.metadata.deletion_timestamp
    return going_on and owner is not None and owner.uid == job.metadata.uid


def _job_name(pod: Pod) -> str:
    """Empty unless it is a Job's pod that ended before anyone deleted it."""
    owner = pod.metadata.controller
    ended = pod.finished and not pod.terminating
    return owner.name if ended and owner and JOBS.is_target_of(owner) else ""
