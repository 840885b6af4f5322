"""Tells a user who waits for a Job what is new: why it waits, where it runs, and restarts."""

import contextlib
import math
import time
from collections.abc import Hashable, Iterator

from pyroclast.api import arrays, names, wording
from pyroclast.api.attempts import FAILURES, Reason
from pyroclast.api.core import EVENTS
from pyroclast.api.job import JobPhase
from pyroclast.api.pod import PODS, Pod
from pyroclast.client.cluster import Cluster
from pyroclast.client.handle import JobHandle
from pyroclast.client.info import JobInfo
from pyroclast.kube.errors import ApiError

_USUAL_START = 1.0
"""Seconds. A Job that starts within these has no wait worth explaining."""
_SLOW_START = 10.0
"""After these seconds, even a wait that has no known cause is reported."""
_LONGEST_PAUSE = 15.0
_NODES_NAMED = 4
_STARTING = ("ContainerCreating", "PodInitializing")
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


class Narrator:
    def __init__(self, cluster: Cluster, handle: JobHandle) -> None:
        self._cluster, self._handle = cluster, handle
        self.has_run = False
        """Whether any work has begun, which stopping the Job would lose."""
        self._attempts_told = 0
        self._progress = ""
        self._begin_waiting()

    def _begin_waiting(self) -> None:
        self._since, self._asked_at = time.monotonic(), -math.inf
        self._placed_at = math.inf
        self._running = False
        self._cause: Hashable = None
        self._position: int | None = None
        self._told: set[Hashable] = set()

    def news(self, job: JobInfo) -> Iterator[str]:
        """The lines that have not been given before. Call it with each new state of the Job."""
        status = job.model.status
        self.has_run |= bool(status.running or status.succeeded or status.failed)
        if arrays.is_array(job.model):
            yield from self._of_array(job)
            return
        yield from self._restarts(job)
        if job.phase == JobPhase.RUNNING and not self._running and job.attempts:
            self._running, nodes = True, job.attempts[-1].nodes
            more = ["others"] if len(nodes) > _NODES_NAMED else []
            yield f"Job {job.name} runs on {wording.listed(nodes[:_NODES_NAMED] + more)}."
        elif job.phase == JobPhase.PENDING and self._is_time_to_ask():
            yield from self._why(job)

    def pods(self, job: JobInfo) -> list[Pod]:
        label = arrays.NAME if arrays.is_array(job.model) else names.JOB_NAME
        found = self._cluster.client.list(
            PODS,
            job.namespace,
            labelSelector=f"{label}={job.name}",
            fieldSelector="status.phase=Pending",
        )
        return [pod for pod in found if not pod.terminating]

    def _is_time_to_ask(self) -> bool:
        """Less often as the wait goes on, since every waiting user takes the scheduler's time."""
        now = time.monotonic()
        waited = now - self._since
        pause = min(max(_USUAL_START, waited / 5), _LONGEST_PAUSE)
        if waited < _USUAL_START or now - self._asked_at < pause:
            return False
        self._asked_at = now
        return True

    @property
    def _is_slow(self) -> bool:
        return time.monotonic() - self._since > _SLOW_START

    def _restarts(self, job: JobInfo) -> Iterator[str]:
        for attempt in job.attempts:
            if attempt.ended and attempt.number > self._attempts_told:
                goes_on = job.phase in (JobPhase.PENDING, JobPhase.RUNNING, JobPhase.RESTARTING)
                interrupted = attempt.reason not in (*FAILURES, Reason.COMPLETED, Reason.STOPPED)
                if (goes_on and interrupted) or attempt.number < job.attempts[-1].number:
                    self._attempts_told = attempt.number
                    self._begin_waiting()
                    yield f"Job {job.name} {attempt.phrase}, and starts again from the beginning."

    def _of_array(self, job: JobInfo) -> Iterator[str]:
        progress = arrays.progress(job.model)
        if self.has_run and str(progress) != self._progress:
            self._progress = str(progress)
            self._begin_waiting()
            yield f"Job {job.name}: {progress}."
        if progress.waiting and self._is_time_to_ask():
            placed = [pod for pod in self.pods(job) if pod.spec.node_name]
            if placed:
                yield from self._held_by_node(job, placed[0], slow=False)
            elif not progress.running:
                yield from self._scheduling(job)

    def _why(self, job: JobInfo) -> Iterator[str]:
        pods = self.pods(job)
        if pods and all(pod.spec.node_name for pod in pods):
            self._placed_at = min(self._placed_at, time.monotonic())
            slow = time.monotonic() - self._placed_at > _SLOW_START
            for pod in pods[:_NODES_NAMED]:
                yield from self._held_by_node(job, pod, slow=slow)
        else:
            self._placed_at = math.inf
            yield from self._scheduling(job)

    def _scheduling(self, job: JobInfo) -> Iterator[str]:
        """A reason's numbers and times move all the while, so only a new cause is news."""
        found = self._handle.why()
        lines = list(found.lines())
        if not lines or not (found.reason or self._is_slow):
            return
        cause = found.reason if found.wait or found.source else (found.reason, job.message)
        position = found.place.position if found.place else None
        if cause != self._cause:
            yield f"Job {job.name} waits. {lines[0]}"
            yield from lines[1:]
        elif position and position != self._position:
            yield f"Job {job.name} is now {wording.ordinal(position)} in line."
        self._cause, self._position = cause, position

    def _held_by_node(self, job: JobInfo, pod: Pod, *, slow: bool) -> Iterator[str]:
        states = (each.state.waiting for each in pod.status.container_statuses)
        waiting = next(filter(None, states), None)
        if waiting and waiting.reason in _NO_IMAGE:
            image = pod.spec.containers[0].image
            kind, text = "image", f"its image {image} cannot be pulled: {waiting.message}"
        elif waiting and waiting.reason not in _STARTING:
            kind, text = waiting.reason, f"{waiting.reason}: {waiting.message}"
        elif warning := self._last_warning(pod):
            kind, text = warning
        elif slow:
            kind, text = "slow", "it is being started, which may take an image's download"
        else:
            return
        if kind not in self._told:
            self._told.add(kind)
            yield f"Job {job.name} waits on node {pod.spec.node_name}: {text}"

    def _last_warning(self, pod: Pod) -> tuple[str, str] | None:
        """Only an event tells of a volume that cannot be mounted."""
        about = f"involvedObject.uid={pod.metadata.uid},type=Warning"
        with contextlib.suppress(ApiError):
            events = self._cluster.client.list(EVENTS, pod.metadata.namespace, fieldSelector=about)
            for event in reversed(events):
                if event.reason not in ("FailedScheduling", "Failed"):
                    return event.reason, f"{event.reason}: {event.message}"
        return None
