"""Adds what one pass has seen to the Job's history.

A pod's run is added in the very write that takes its `LIVE` mark from the Job's record. So a
controller that is killed neither loses a run nor adds one twice.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from controllers.job import endings, history_limits
from controllers.job.job_pods import FINISHED, JobPods, pod_name
from controllers.job.lifecycle import PODS_FAILED, RETRIES_EXHAUSTED, Lifecycle
from controllers.job.record import WHOLE_JOB, Mark, Slot
from pyroclast.api import evictions
from pyroclast.api.attempts import (
    HISTORY_KEY,
    UNEVENTFUL,
    Attempt,
    History,
    PodRun,
    Reason,
    read_history,
)
from pyroclast.api.job import JobPhase, JobStatus
from pyroclast.api.meta import moment
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.gpus.assigned import gpu_ids, whole_gpus

_STOPS: dict[str, Reason] = {
    JobPhase.ABORTING: Reason.SUSPENDED,
    JobPhase.ABORTED: Reason.SUSPENDED,
    JobPhase.RESTARTING: Reason.RESTARTED,
}


class Historian:
    """Make it once the pass has decided. `marked` has the marks from before the pass."""

    def __init__(
        self,
        job_pods: JobPods,
        life: Lifecycle,
        marked: Mapping[Slot, Mark],
        departed: Mapping[Slot, Pod],
        group: PodGroup | None,
    ) -> None:
        self._job_pods = job_pods
        self._life = life
        self._marked = marked
        self._marks = marks = job_pods.record.marks
        self._departed = departed
        self._group = group
        self._stop = Reason.STOPPED if life.exhausted else _STOPS.get(life.phase, Reason.STOPPED)
        if life.reason == Reason.TIME_LIMIT:
            self._stop = Reason.TIME_LIMIT
        self._ended = sorted(
            slot
            for slot in marked.keys() | job_pods.pods.keys() | departed.keys()
            if marked.get(slot, Mark.LIVE) is Mark.LIVE and marks.get(slot) is not Mark.LIVE
        )

    @property
    def urgent(self) -> bool:
        """Whether a pod that has gone will be replaced, which would hide how it ended."""
        return any(slot not in self._marks and slot in self._departed for slot in self._ended)

    def with_history(self, status: JobStatus) -> JobStatus:
        """The planned status with its history. It never causes a write by itself while pods run."""
        before = self._job_pods.job.status
        if status == before and not self._ended:
            return status
        history = read_history(before)
        self._correct(history)
        self._extend(history)
        if not history.attempts:
            return status
        status = self._with_cause(status, history)
        stored = {HISTORY_KEY: history_limits.encode_within_limits(history)}
        return replace(status, controlled_resources=status.controlled_resources | stored)

    def _extend(self, history: History) -> None:
        life, last = self._life, history.attempts[-1] if history.attempts else None
        slots = sorted(self._ended, key=self._reported)
        runs = sorted(filter(None, (self._run(slot, last) for slot in slots)), key=_end)
        placed = [
            pod
            for slot, pod in self._job_pods.pods.items()
            if pod.spec.node_name and self._marks.get(slot) is Mark.LIVE
        ]
        if last is None or last.ended:
            if not runs and not placed:
                return
            starts = [*(run.started for run in runs), *(pod.status.start_time for pod in placed)]
            first = min(
                filter(None, starts), default=moment(self._job_pods.now) if placed else None
            )
            history.attempts.append(last := Attempt(started=first, number=history.total + 1))
        ended = filter(None, map(self._pod, self._ended))
        _add_places(last, [*(pod for pod in ended if pod.spec.node_name), *placed])
        _add_runs(last, runs)
        interrupted = [run for run in runs if self._marks.get(_slot(run)) not in FINISHED]
        if not placed and (interrupted or life.restarted or not life.active):
            self._close(last, interrupted)

    def _pod(self, slot: Slot) -> Pod | None:
        """The pod as it was before its deletion, if that is known."""
        pod, before = self._job_pods.pods.get(slot), self._departed.get(slot)
        return before if pod is None or (pod.terminating and before) else pod

    def _reported(self, slot: Slot) -> int:
        """Times are in whole seconds. Within one, this tells which pod's end was stored first."""
        version = pod.metadata.resource_version if (pod := self._pod(slot)) else ""
        return int(version) if version.isdecimal() else 0

    def _run(self, slot: Slot, last: Attempt | None) -> PodRun | None:
        """None for a pod that never had a node."""
        pod, now = self._pod(slot), self._job_pods.now
        if pod is None:
            return endings.vanished_run(slot, self._note(slot, last), now)
        if not pod.spec.node_name and not pod.finished:
            return None
        current = self._job_pods.pods.get(slot)
        ours = current is not None and not current.terminating
        otherwise = self._stop if ours else Reason.DELETED
        return endings.pod_run(slot, pod, otherwise, now, triggered=slot == self._life.trigger)

    def _note(self, slot: Slot, last: Attempt | None) -> evictions.Note | None:
        """The scheduler's note of this pod's eviction. An older one is about an earlier pod."""
        if self._group is None:
            return None
        note = evictions.note_about(self._group, pod_name(self._job_pods.job, slot))
        if note and last:
            earlier = (run.ended for run in last.pods if _slot(run) == slot)
            known = filter(None, (last.ended, *earlier))
            if any(time.timestamp() >= note.at for time in known):
                return None
            if last.started and last.started.timestamp() > note.at:
                return None
        return note

    def _close(self, attempt: Attempt, interrupted: list[PodRun]) -> None:
        life = self._life
        attempt.ended = max(filter(None, (run.ended for run in attempt.pods)), default=None)
        attempt.ended = attempt.ended or moment(self._job_pods.now)
        if life.phase in (JobPhase.COMPLETING, JobPhase.COMPLETED):
            attempt.reason, attempt.exit_code = Reason.COMPLETED, 0
            return
        culprit = self._culprit(attempt.pods)
        if culprit is None and life.trigger != WHOLE_JOB:
            troubles = (run for run in interrupted if run.reason not in UNEVENTFUL)
            culprit = min(troubles, key=lambda run: run.reason == Reason.DELETED, default=None)
        if culprit is None:
            attempt.reason = self._stop
            endings.set_message(attempt, life.message if life.trigger else "")
            return
        attempt.cause = next(at for at, run in enumerate(attempt.pods) if run is culprit)
        attempt.reason, attempt.exit_code = culprit.reason, culprit.exit_code
        attempt.evicted_by = culprit.evicted_by

    def _culprit(self, runs: Iterable[PodRun]) -> PodRun | None:
        """The run that made a policy act, or else the first of those that failed the Job."""
        life, latest = self._life, {_slot(run): run for run in runs}
        if life.trigger:
            run = latest.get(life.trigger)
            return run if run and run.reason not in UNEVENTFUL else None
        if life.phase != JobPhase.FAILED:
            return None
        failed = (run for slot, run in latest.items() if self._marks.get(slot) is Mark.FAILED)
        return min(failed, key=_end, default=None)

    def _with_cause(self, status: JobStatus, history: History) -> JobStatus:
        """Add to the Job's new state how the pod that led to it ended."""
        job, state = self._job_pods.job, status.state
        judged = state.phase != job.phase and state.reason != RETRIES_EXHAUSTED
        if not (judged or self._life.trigger):
            return status
        run = self._culprit(run for attempt in history.attempts for run in attempt.pods)
        if run is None:
            return status
        if self._life.trigger:
            return replace(
                status, state=replace(state, message=f"{state.message}, which {run.phrase}")
            )
        late = state.reason == PODS_FAILED and run.reason == Reason.DEADLINE_EXCEEDED
        message = f"{state.message}. Pod {run.pod_name(job.metadata.name)} {run.phrase}"
        reason = run.reason if late else state.reason
        return replace(status, state=replace(state, reason=reason, message=message))

    def _correct(self, history: History) -> None:
        """A pod that was to be replaced may have succeeded before it could be deleted."""
        for slot, mark in self._marked.items():
            if mark is Mark.DROPPED and self._marks.get(slot) is Mark.SUCCEEDED:
                pod = self._pod(slot)
                if pod and history.attempts:
                    run = endings.pod_run(slot, pod, Reason.COMPLETED, self._job_pods.now)
                    _replace_run(history.attempts[-1], run)


def _add_places(attempt: Attempt, pods: list[Pod]) -> None:
    nodes = dict.fromkeys([*attempt.nodes, *sorted(pod.spec.node_name for pod in pods)])
    attempt.nodes = list(nodes)[: history_limits.MOST_NODES]
    attempt.node_count = max(attempt.node_count, len(nodes))
    ids = [gpu_ids(pod) for pod in pods]
    gpus = dict.fromkeys([*attempt.gpus, *sorted(gpu for each in ids for gpu in each)])
    unnamed = sum(whole_gpus(pod) for pod, each in zip(pods, ids, strict=True) if not each)
    # Under gpu-share a GPU's ID is its index, which other nodes have too.
    places = {(p.spec.node_name, gpu) for p, each in zip(pods, ids, strict=True) for gpu in each}
    attempt.gpus = list(gpus)[: history_limits.MOST_GPUS]
    attempt.gpu_count = max(attempt.gpu_count, max(len(gpus), len(places)) + unnamed)


def _add_runs(attempt: Attempt, runs: list[PodRun]) -> None:
    attempt.pods += runs
    for run in runs:
        attempt.counts[run.reason] = attempt.counts.get(run.reason, 0) + 1


def _replace_run(attempt: Attempt, run: PodRun) -> None:
    """Put `run` in the place of the same pod's, and reopen the attempt if that had ended it."""
    found = [at for at, each in enumerate(attempt.pods) if _slot(each) == _slot(run)]
    if not found:
        return
    reason = attempt.pods.pop(found[-1]).reason
    attempt.counts[reason] = attempt.counts.get(reason, 1) - 1
    attempt.counts = {name: count for name, count in attempt.counts.items() if count}
    if attempt.cause == found[-1]:
        attempt.ended = attempt.cause = attempt.evicted_by = None
        attempt.reason = attempt.message = ""
    elif attempt.cause is not None and attempt.cause > found[-1]:
        attempt.cause -= 1
    _add_runs(attempt, [run])


def _slot(run: PodRun) -> Slot:
    return Slot(run.task, run.index)


def _end(run: PodRun) -> float:
    return run.ended.timestamp() if run.ended else 0
