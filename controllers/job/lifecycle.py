"""A Job's phases: what each action does to them, and how they follow from pod counts."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from controllers.job.job_pods import FINISHED, TERMINATING, JobPods
from controllers.job.problem import Notice
from controllers.job.record import WHOLE_JOB, Slot
from pyroclast.api.command import Command
from pyroclast.api.job import DEFAULT_MAX_RETRY, Job, JobAction, JobEvent, JobPhase

STALE = "stale"
"""A version of the Job's PVCs and plugin objects that matches none, so they are checked or
removed."""

PODS_FAILED = "PodsFailed"
RETRIES_EXHAUSTED = "RetriesExhausted"

_PHASES = frozenset(JobPhase)
_ACTIVE = (JobPhase.PENDING, JobPhase.RUNNING, JobPhase.RESTARTING)
_STOPS: dict[str, JobPhase] = {
    JobAction.ABORT_JOB: JobPhase.ABORTING,
    JobAction.TERMINATE_JOB: JobPhase.TERMINATING,
    JobAction.COMPLETE_JOB: JobPhase.COMPLETING,
}
ONCE_DRAINED: dict[str, JobPhase] = {
    JobPhase.ABORTING: JobPhase.ABORTED,
    JobPhase.TERMINATING: JobPhase.TERMINATED,
    JobPhase.COMPLETING: JobPhase.COMPLETED,
}


class Order(NamedTuple):
    """An action on the whole Job that its owner asks for, with the reason and message to show."""

    action: str
    reason: str
    message: str


def next_command(commands: Sequence[Command], last: str) -> Command | None:
    """The one with the UID `last`, which was carried out and must be deleted; else the oldest."""
    done = next((each for each in commands if each.metadata.uid == last), None)
    return done or next(iter(commands), None)


def command_notice(command: Command, unaffected: str | None) -> tuple[Notice, Notice]:
    """A Command's event, and what the Job's state says after it.

    `unaffected` describes the Job if the Command does nothing to it.
    """
    message = f"Command {command.metadata.name} asked for {command.action[:63]}"
    said = f"{message}: {command.message[:256]}" if command.message else message
    if unaffected:
        message += f", which does nothing to {unaffected}"
    return Notice("CommandIssued", message), Notice(command.reason[:63] or "CommandIssued", said)


def gang_size(job: Job) -> int:
    """`minAvailable`, or what it defaults to."""
    return job.spec.min_available or sum(task.minimum for task in job.spec.tasks)


def is_phase_written(job: Job) -> bool:
    """Whether a client set its phase. The controller adds a condition with each change."""
    return any(last.status != job.phase for last in job.status.conditions[-1:])


def by_phase(tally: Counter[tuple[str, str]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for (_, phase), count in tally.items():
        totals[phase] += count
    return totals


class Lifecycle:
    """The working copy of a Job's state during one pass. It changes the Job's record too."""

    def __init__(self, job_pods: JobPods) -> None:
        self._job_pods = job_pods
        self._job = job = job_pods.job
        self._record = job_pods.record
        self._max_retry = job.spec.max_retry or DEFAULT_MAX_RETRY
        self.phase = job.phase if job.phase in _PHASES else JobPhase.PENDING
        self.reason = job.status.state.reason
        self.message = job.status.state.message
        self.version = job.status.version
        self.retries = job.status.retry_count
        self.restarted: set[Slot] = set()
        """Slots whose pod was restarted in this pass. Their other events are ignored."""
        self.trigger: Slot | None = None
        """The slot whose event led to the latest action of this pass; `WHOLE_JOB` for a Command."""

    @property
    def active(self) -> bool:
        """Whether the Job is to have pods now."""
        return self.phase in _ACTIVE and not self._record.clearing

    @property
    def exhausted(self) -> bool:
        return self.phase == JobPhase.RESTARTING and self.retries >= self._max_retry

    def can(self, action: str, slot: Slot = WHOLE_JOB) -> bool:
        """Whether `action` would do anything in this phase."""
        if action == JobAction.RESUME_JOB:
            return self.phase in (JobPhase.ABORTING, JobPhase.ABORTED)
        if self.phase not in _ACTIVE or self.exhausted:
            return False
        if action == JobAction.RESTART_PARTITION:
            return self._partition_size(slot) > 0
        if action in (JobAction.RESTART_TASK, JobAction.RESTART_POD):
            return slot != WHOLE_JOB
        return action in _STOPS or action == JobAction.RESTART_JOB

    def act(self, action: str, slot: Slot, reason: str, message: str) -> None:
        """Carry out an action that `can` allows."""
        self.reason, self.message = reason, message
        self.trigger = slot
        if action in _STOPS or action == JobAction.RESUME_JOB:
            self.phase = _STOPS.get(action, JobPhase.RESTARTING)
            self._kill()
            return
        self.retries += self.phase != JobPhase.RESTARTING
        self.phase = JobPhase.RESTARTING
        if self.exhausted:
            self._kill()  # finished pods stay, for their logs
        elif action == JobAction.RESTART_JOB:
            self._give_up(set(self._record.marks))
            self._kill()
        else:
            self._give_up(self._scope(action, slot))

    def advance(self, *, cleared: bool, blocked: Set[str]) -> None:
        """Take the one step that the pods call for.

        `cleared` tells that the PodGroup and plugin objects are gone. `blocked` names the tasks
        that still wait for others.
        """
        tally = self._job_pods.tally()
        counts = by_phase(tally)
        if self.exhausted:
            spent = f"No retry is left of {self._max_retry}"
            self._end(JobPhase.FAILED, RETRIES_EXHAUSTED, f"{spent}. {self.message}".strip())
        elif self.phase == JobPhase.RESTARTING:
            room = self._job.spec.total_replicas - counts[TERMINATING]
            enough = room >= gang_size(self._job) or not counts[TERMINATING]
            if enough and not self._job_pods.doomed() and (cleared or not self._record.clearing):
                self.phase, self._record.clearing = JobPhase.PENDING, False
        elif self.phase in ONCE_DRAINED:
            if not counts[TERMINATING]:
                self.phase = ONCE_DRAINED[self.phase]
        elif self.active:
            self._progress(tally, counts, blocked)
        if self.phase == JobPhase.COMPLETED != self._job.phase and counts["Failed"]:
            failed = f"{counts['Failed']} of its {self._job.spec.total_replicas} pods failed"
            self.reason = self.reason or "SomePodsFailed"
            self.message = f"{self.message}. {failed}" if self.message else failed

    def fail(self, reason: str, message: str) -> None:
        """End the Job, whatever its policies and retries are."""
        self.trigger = WHOLE_JOB
        self._end(JobPhase.FAILED, reason, message)

    def accept_written_phase(self) -> None:
        """Stop the Job if a client has written a stopped phase, as `torchx cancel` does."""
        if self.phase not in _ACTIVE and is_phase_written(self._job):
            self.trigger = WHOLE_JOB
            message = f"A client set the phase to {self.phase}"
            self._end(JobPhase(self.phase), "PhaseWritten", message)

    def drop_unfinished(self) -> None:
        for slot, mark in list(self._record.marks.items()):
            if mark not in FINISHED:
                self._job_pods.drop(slot)

    def _progress(
        self, tally: Counter[tuple[str, str]], counts: Counter[str], blocked: Set[str]
    ) -> None:
        spec, needed = self._job.spec, gang_size(self._job)
        finished = counts["Succeeded"] + counts["Failed"]
        started = finished + counts["Running"]
        unborn = sum(task.replicas for task in spec.tasks if task.name in blocked)
        # A PodFailed policy with a timeout may yet restart the pod.
        deferred = any(event == JobEvent.POD_FAILED for _, event in self._record.timers)
        over = finished + unborn >= spec.total_replicas > 0 and not deferred
        if self.phase == JobPhase.PENDING and started >= needed:
            self.phase = JobPhase.RUNNING
        elif spec.min_success and counts["Succeeded"] >= spec.min_success:
            self._end(JobPhase.COMPLETED, "", "")
        elif over and unborn:
            message = f"Task {min(blocked)} cannot start: too few pods succeeded before it"
            self._end(JobPhase.FAILED, "DependencyFailed", message)
        elif over:
            lack = self._shortfall(tally, counts["Succeeded"])
            self._end(JobPhase.FAILED if lack else JobPhase.COMPLETED, lack and PODS_FAILED, lack)
        elif spec.total_replicas and started < needed:
            # While other pods run, a terminating pod does not make the Job Pending. The PodEvicted
            # policies deal with it.
            lingering = counts[TERMINATING] + counts["Unknown"] if counts["Running"] else 0
            if started + lingering < needed:
                self.phase = JobPhase.PENDING

    def _shortfall(self, tally: Counter[tuple[str, str]], succeeded: int) -> str:
        """Why a Job whose pods have all finished has failed; empty if it has not."""
        spec, needed = self._job.spec, gang_size(self._job)
        if needed >= sum(task.minimum for task in spec.tasks):
            for task in spec.tasks:
                if (count := tally[task.name, "Succeeded"]) < task.minimum:
                    return f"{count} pods of task {task.name} succeeded; it needs {task.minimum}"
        needed = spec.min_success or needed
        return f"{succeeded} pods succeeded; the Job needs {needed}" if succeeded < needed else ""

    def _end(self, phase: JobPhase, reason: str, message: str) -> None:
        self.phase, self.reason, self.message = phase, reason, message
        if not self._record.clearing:
            self._kill()

    def _kill(self) -> None:
        record = self._record
        self.drop_unfinished()
        self.version += 1
        record.timers.clear()
        record.replacing.clear()
        record.clearing = True
        if self._job.spec.plugins:
            record.supplied = STALE

    def _give_up(self, slots: set[Slot]) -> None:
        self.restarted |= slots
        for slot in slots:
            self._job_pods.drop(slot)
            self._record.replacing.pop(slot, None)
        timers = self._record.timers
        self._record.timers = {key: timer for key, timer in timers.items() if key[0] not in slots}

    def _scope(self, action: str, slot: Slot) -> set[Slot]:
        if action == JobAction.RESTART_POD:
            return {slot}
        if action == JobAction.RESTART_PARTITION:
            size = self._partition_size(slot)
            first = slot.ordinal // size * size
            known = {each for each in self._known(slot.task) if 0 <= each.ordinal - first < size}
            return known | {slot}
        return self._known(slot.task) | {slot}

    def _known(self, task: str) -> set[Slot]:
        slots = (*self._record.marks, *(slot for slot, _ in self._record.timers))
        return {slot for slot in slots if slot.task == task}

    def _partition_size(self, slot: Slot) -> int:
        task = next((task for task in self._job.spec.tasks if task.name == slot.task), None)
        return task.partition_policy.partition_size if task and task.partition_policy else 0
