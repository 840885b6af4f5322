"""Compares a Job's pods with the record of them that its status holds.

Each difference updates the record, and may raise an event for the Job's policies.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from controllers.job.record import BACK_OFF, Mark, Record, Slot, Timer
from controllers.job.responses import Cause, respond
from pyroclast.api import names
from pyroclast.api.job import Job, JobEvent
from pyroclast.api.pod import Pod

_OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"
_LONGEST_BACK_OFF = 60
_SHUTDOWNS = ("Terminated", "NodeShutdown", "Shutdown")
FINISHED = (Mark.SUCCEEDED, Mark.FAILED)
TERMINATING = "Terminating"


def pod_name(job: Job, slot: Slot) -> str:
    return f"{job.metadata.name}-{slot.task}-{slot.ordinal}"


def by_slot(job: Job, pods: Iterable[Pod]) -> dict[Slot, Pod]:
    """Pods that the Job owns, placed by their names, which unlike labels cannot be edited."""
    prefix = f"{job.metadata.name}-"
    slots = {}
    for pod in pods:
        name = pod.metadata.name
        task, _, digits = name[len(prefix) :].rpartition("-")
        plain = digits.isdecimal() and len(digits) < 10 and (digits == "0" or digits[0] != "0")
        if plain and name.startswith(prefix):
            slots[Slot(task, int(digits))] = pod
    return slots


@dataclass
class JobPods:
    """A Job's pods by slot, with the stored record that they are compared with."""

    job: Job
    record: Record
    pods: dict[Slot, Pod]
    now: float

    def update_record(self, departed: dict[Slot, Pod]) -> list[Cause]:
        """Bring the record up to date. `departed` holds pods as they were before their deletion."""
        replicas = {task.name: task.replicas for task in self.job.spec.tasks}
        marks = self.record.marks
        causes = []
        for slot in marks.keys() | self.pods.keys() | departed.keys():
            pod, mark = self.pods.get(slot), marks.get(slot)
            last = pod or departed.get(slot)
            if mark is Mark.DROPPED and slot in self.record.replacing and last and _succeeded(last):
                mark = None  # it was to be replaced, but succeeded before it could be deleted
            if mark is Mark.DROPPED or slot.ordinal >= replicas.get(slot.task, 0):
                self.drop(slot)
            elif mark not in FINISHED and (cause := self._follow(slot, pod, departed.get(slot))):
                causes.append(cause)
        self._forget(replicas)
        return self._completions(causes, replicas)

    def inherit(self) -> None:
        """Start a record for a Job that Volcano ran, leaving out what Volcano has dealt with."""
        for slot, pod in self.pods.items():
            annotations = pod.metadata.annotations
            earlier = annotations.get(names.JOB_VERSION) != str(self.job.status.version)
            if pod.terminating and (earlier or _OUT_OF_SYNC in annotations):
                self.drop(slot)
            elif earlier and _ended_by_itself(pod) and not pod.refused_by_kubelet:
                self.record.marks[slot] = _outcome(pod)

    def drop(self, slot: Slot) -> None:
        """Mark the slot's pod for deletion, and forget how it ended."""
        if slot in self.pods:
            self.record.marks[slot] = Mark.DROPPED
        else:
            self.record.marks.pop(slot, None)

    def live(self) -> dict[Slot, Pod]:
        """The pods that are not finished, terminating or marked for deletion."""
        marks = self.record.marks
        return {
            slot: pod
            for slot, pod in self.pods.items()
            if marks.get(slot) is Mark.LIVE and not pod.terminating and not pod.finished
        }

    def doomed(self) -> list[Pod]:
        """Pods that are marked for deletion and not yet terminating."""
        marks = self.record.marks
        return [
            pod
            for slot, pod in self.pods.items()
            if marks.get(slot) is Mark.DROPPED and not pod.terminating
        ]

    def tally(self) -> Counter[tuple[str, str]]:
        """Pods by task and phase. A finished pod counts even after it is deleted."""
        live = self.live()
        counts: Counter[tuple[str, str]] = Counter()
        for slot, mark in self.record.marks.items():
            if mark in FINISHED:
                counts[slot.task, "Succeeded" if mark is Mark.SUCCEEDED else "Failed"] += 1
            else:
                counts[slot.task, live[slot].status.phase if slot in live else TERMINATING] += 1
        return counts

    def _follow(self, slot: Slot, pod: Pod | None, before: Pod | None) -> Cause | None:
        seen = pod or before
        if before and seen and before.metadata.uid == seen.metadata.uid and before.finished:
            seen = before
        if seen and (seen.refused_by_kubelet or _released(seen)):
            self._replace_pod(slot, refused=seen.refused_by_kubelet)
            return None
        ended = seen if seen and _ended_by_itself(seen) else None
        if ended and not self._evicted_by_shutdown(slot, ended):
            return self._finish(slot, ended)
        if ended or pod is None:
            self.drop(slot)
            return Cause(self.now, slot, JobEvent.POD_EVICTED)
        self.record.marks[slot] = Mark.LIVE
        if pod.status.phase == "Running" and not pod.terminating:
            self._recovered(slot)
        return None

    def _replace_pod(self, slot: Slot, *, refused: bool) -> None:
        refusals = self.record.replacing.get(slot, 0)
        self.record.replacing[slot] = refusals + refused
        if refused:
            due = round(self.now + min(2**refusals, _LONGEST_BACK_OFF), 1)
            self.record.timers[slot, BACK_OFF] = Timer("", due)
        self.drop(slot)

    def _finish(self, slot: Slot, pod: Pod) -> Cause:
        self.record.marks[slot] = _outcome(pod)
        self._recovered(slot)
        return self._end_of(slot, pod)

    def _evicted_by_shutdown(self, slot: Slot, pod: Pod) -> bool:
        """Whether a pod that kubelet failed as its node shut down counts as evicted.

        Volcano raises PodFailed for it, so a Job with a policy for only that still gets its action.
        """
        if not (pod.status.phase == "Failed" and pod.status.reason in _SHUTDOWNS):
            return False
        eviction = Cause(self.now, slot, JobEvent.POD_EVICTED)
        return bool(respond(self.job, eviction)) or not respond(self.job, self._end_of(slot, pod))

    def _end_of(self, slot: Slot, pod: Pod) -> Cause:
        statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
        ends = [each.state.terminated for each in statuses if each.state.terminated]
        # Stored times are cut to the second, and a time-out must not end early.
        times = [end.finished_at.timestamp() + 1 for end in ends if end.finished_at]
        at = min(self.now, max(times, default=math.inf))
        if pod.status.phase == "Succeeded":
            return Cause(at, slot, JobEvent.TASK_COMPLETED)
        return Cause(at, slot, JobEvent.POD_FAILED, frozenset(end.exit_code for end in ends) - {0})

    def _recovered(self, slot: Slot) -> None:
        self.record.replacing.pop(slot, None)
        self.record.timers.pop((slot, JobEvent.POD_EVICTED), None)

    def _forget(self, replicas: dict[str, int]) -> None:
        """Drop back-offs that have run out, and all that concerns slots that were scaled away."""
        record = self.record
        record.replacing = {
            slot: count
            for slot, count in record.replacing.items()
            if slot.ordinal < replicas.get(slot.task, 0)
        }
        record.timers = {
            (slot, event): timer
            for (slot, event), timer in record.timers.items()
            if (not slot.task or slot.ordinal < replicas.get(slot.task, 0))
            and (event != BACK_OFF or timer.due > self.now)
        }

    def _completions(self, causes: list[Cause], replicas: dict[str, int]) -> list[Cause]:
        """Drop the events of succeeded pods, except the last one of a task that is now complete."""
        others = [cause for cause in causes if cause.event != JobEvent.TASK_COMPLETED]
        last = {c.slot.task: c for c in sorted(causes) if c.event == JobEvent.TASK_COMPLETED}
        if not last:
            return others
        marks = self.record.marks
        done = Counter(slot.task for slot, mark in marks.items() if mark is Mark.SUCCEEDED)
        return others + [cause for task, cause in last.items() if done[task] >= replicas[task]]


def _released(pod: Pod) -> bool:
    """Whether the scheduler asked for the pod to be replaced, and it has not succeeded anyway."""
    return names.RELEASED in pod.metadata.annotations and not _succeeded(pod)


def _succeeded(pod: Pod) -> bool:
    return pod.status.phase == "Succeeded" and not pod.terminating


def _ended_by_itself(pod: Pod) -> bool:
    """Whether it finished unaided. A pod that was deleted or lost its node counts as evicted."""
    if not pod.finished or pod.terminating:
        return False
    disruption = pod.condition("DisruptionTarget")
    return not (disruption and disruption.reason == "DeletionByPodGC")


def _outcome(pod: Pod) -> Mark:
    return Mark.SUCCEEDED if pod.status.phase == "Succeeded" else Mark.FAILED
