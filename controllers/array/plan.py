"""One pass over an array: from what is observed to what should be written, with no I/O."""

import contextlib
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from controllers.array import status
from controllers.array.orders import ACTIVE_PHASES, SUSPENDED_PHASES, UNFINISHED_PHASES
from controllers.array.trials import Trials
from controllers.job.lifecycle import ONCE_DRAINED, command_notice, next_command
from controllers.job.problem import Notice
from pyroclast.api import arrays
from pyroclast.api.array_record import RECORD_KEY, ArrayRecord, read_record
from pyroclast.api.command import Command
from pyroclast.api.job import FINISHED_PHASES, Job, JobAction, JobPhase, JobState, JobStatus
from pyroclast.api.pod import Pod

KEPT = 200
"""Finished trials that stay for their logs: this many that failed, and as many that succeeded."""
_WAITING_PODS = 1024
"""About how many pods the trials that are in line may have between them."""
_LOOK_AGAIN = 2.0
"""Seconds until an array that is held up by a name or a quota is planned again."""
_QUOTA_PATIENCE = 30.0
"""Seconds for which a quota may stop an array before its failed trials are deleted too."""


@dataclass(frozen=True)
class Observed:
    array: Job
    jobs: Sequence[Job] = ()
    """The Jobs that it controls."""
    pods: Sequence[Pod] = ()
    """The unfinished pods of its trials."""
    completed: Set[int] = frozenset()
    """The indexes of trials that succeeded and were deleted since the status was last stored."""
    commands: Sequence[Command] = ()
    name_taken: Callable[[str], bool] = lambda _name: False
    """Whether any Job in its namespace has a name."""
    problem: Notice | None = None
    """Why the last write failed."""
    over_quota_since: float | None = None
    """Since when a ResourceQuota that counts finished Jobs or pods has held up a trial."""
    may_expire: bool = True


@dataclass
class Plan:
    status: JobStatus
    urgent: bool = False
    """Whether `status` must be stored before any other step."""
    events: list[Notice] = field(default_factory=list)
    warning: Notice | None = None
    spent_command: Command | None = None
    stale: list[Job] = field(default_factory=list)
    """Jobs to delete that are left from before a retry, or were created too late."""
    prune: list[Job] = field(default_factory=list)
    """Finished trials to delete."""
    delete_array: bool = False
    reprioritize: list[Job] = field(default_factory=list)
    """Trials that are to get the array's new PriorityClass."""
    create: list[int] = field(default_factory=list)
    """Indexes."""
    wake_at: float | None = None


def plan(observed: Observed, now: float) -> Plan:
    before = observed.array.status
    stored = read_record(before)
    if stored is None and RECORD_KEY in before.controlled_resources:
        message = f"status.controlledResources[{RECORD_KEY}] is damaged; submit the array again"
        state = replace(before.state, reason=status.INVALID, message=message)
        return Plan(replace(before, state=state))
    return _Pass(observed, stored or ArrayRecord(""), now).run()


class _Pass:
    def __init__(self, observed: Observed, stored: ArrayRecord, now: float) -> None:
        self._observed = observed
        self._array = array = observed.array
        self._now = now
        self._stored = stored
        self._record = ArrayRecord(**vars(stored))
        self._problem = observed.problem
        indexes = self._read_annotation()
        self._trials = Trials(
            array, indexes, self._record, observed.jobs, observed.pods, observed.name_taken
        )
        self._state = replace(array.status.state, phase=array.phase)
        self._plan = Plan(array.status)

    def run(self) -> Plan:
        array, trials, record, steps = self._array, self._trials, self._record, self._plan
        stopped = array.phase not in UNFINISHED_PHASES
        ended = trials.record_endings(self._observed.completed, stopped=stopped)
        self._obey_retry()
        self._obey_command()
        if ended:
            self._suspend_if_none_starts()
        listed = set(trials.active), set(trials.held)
        if self._state.phase in SUSPENDED_PHASES:
            trials.held = set(trials.active)
        elif self._state.phase in ACTIVE_PHASES:
            self._fill()
        self._pass_on_priority()
        self._advance(began=ended > 0)
        self._clean_up()
        trials.update_record()
        steps.status = status.array_status(array, self._state, trials, record, self._now)
        changed = self._state.phase != array.phase or listed != (trials.active, trials.held)
        steps.urgent = changed or bool(steps.events) or record.indexes != self._stored.indexes
        return steps

    def _read_annotation(self) -> arrays.Indexes:
        """Once the array has begun, only its limit follows the annotation."""
        record, annotations = self._record, self._array.metadata.annotations
        text = annotations.get(arrays.ARRAY, "")
        with contextlib.suppress(arrays.ArrayError):
            record.limit = arrays.parse(text).limit
            if not record.indexes:
                record.indexes = text.partition("%")[0]
                record.retry = arrays.requested_retry(annotations) or 0
        try:
            return arrays.parse(record.indexes or text).indexes
        except arrays.ArrayError as error:
            self._problem = Notice(status.INVALID, f"metadata.annotations[{arrays.ARRAY}]: {error}")
            return arrays.Indexes()

    def _obey_retry(self) -> None:
        record, phase = self._record, self._state.phase
        asked = arrays.requested_retry(self._array.metadata.annotations) or 0
        if asked <= record.retry:
            return
        record.retry, count = asked, record.failed.bit_count()
        if phase in arrays.STOPPED_PHASES or not count:
            why = f"the array is {phase}" if count else "none has failed"
            self._plan.events.append(Notice("RetryIgnored", f"No trial is retried: {why}"))
            return
        message = f"Retrying the failed trials: {status.failures(self._trials, record)}"
        self._plan.events.append(Notice("RetryingTrials", message))
        self._trials.retry_failed()
        if phase == JobPhase.FAILED:
            self._state = JobState(JobPhase.PENDING)

    def _obey_command(self) -> None:
        record, steps, phase = self._record, self._plan, self._state.phase
        steps.spent_command = command = next_command(self._observed.commands, record.command)
        if command is None or command.metadata.uid == record.command:
            return
        record.command = command.metadata.uid
        following: str | None = None
        if phase in SUSPENDED_PHASES and command.action == JobAction.RESUME_JOB:
            following = JobPhase.PENDING
        elif phase in ACTIVE_PHASES and command.action == JobAction.ABORT_JOB:
            following = JobPhase.ABORTING
        elif phase in UNFINISHED_PHASES and command.action == JobAction.TERMINATE_JOB:
            following = JobPhase.TERMINATING
        event, state = command_notice(command, None if following else f"an array that is {phase}")
        steps.events.append(event)
        if following:
            self._state = JobState(following, *state)

    def _suspend_if_none_starts(self) -> None:
        if self._state.phase in ACTIVE_PHASES and (
            notice := status.none_starts(self._trials, self._record)
        ):
            self._state = JobState(JobPhase.ABORTING, *notice)
            self._plan.warning = notice

    def _fill(self) -> None:
        """Give each free place to a held trial, else to a Job that exists, else to a new one."""
        trials, limit = self._trials, self._record.limit or len(self._trials.indexes)
        waiting = trials.waiting()
        if (excess := len(trials.active - trials.held) - limit) > 0:
            trials.held.update(waiting[-excess:])
        gangs = _WAITING_PODS // max(self._array.spec.total_replicas, 1)
        in_line = max(arrays.FEWEST_WAITING, min(arrays.MOST_WAITING, gangs))
        room = max(0, min(limit - len(trials.counted()), in_line - len(waiting)))
        ready = [*trials.at_rest(), *trials.unlisted()][:room]
        trials.held.difference_update(ready)
        trials.active.update(ready)
        if room > len(ready):
            self._choose_new(room - len(ready))

    def _choose_new(self, room: int) -> None:
        trials, steps, taken = self._trials, self._plan, []
        for at in trials.without_job():
            if self._observed.name_taken(trials.name(at)):
                taken.append(trials.name(at))
                continue
            steps.create.append(trials.indexes[at])
            if len(steps.create) == room:
                break
        if taken:
            message = (
                f"Job {taken[0]} exists and is not of this array; its trial waits for the name"
            )
            self._problem = self._problem or Notice("NameTaken", message)
            steps.wake_at = self._now + _LOOK_AGAIN

    def _pass_on_priority(self) -> None:
        """Only a change is passed on, so a single trial may be given a priority of its own."""
        trials, wanted = self._trials, self._array.spec.priority_class_name
        if self._record.priority_class == wanted:
            return
        ahead = [*trials.in_phase(*UNFINISHED_PHASES), *trials.unlisted()]
        jobs = (trials.jobs[at] for at in ahead)
        self._plan.reprioritize = [job for job in jobs if job.spec.priority_class_name != wanted]
        if not self._plan.reprioritize:
            self._record.priority_class = wanted

    def _advance(self, *, began: bool) -> None:
        trials, state = self._trials, self._state
        if state.phase in ACTIVE_PHASES and trials.all_ended:
            self._state = status.ending(trials, self._record)
        elif state.phase in ACTIVE_PHASES:
            if began or trials.in_phase(JobPhase.RUNNING):
                state.phase = JobPhase.RUNNING
            state.reason, state.message = self._problem or status.why_it_waits(trials)
            before = self._array.status.state
            if self._problem != (before.reason, before.message):
                self._plan.warning = self._problem
        elif state.phase in ONCE_DRAINED and not (
            trials.with_pods or trials.in_phase(*ACTIVE_PHASES, *ONCE_DRAINED)
        ):
            state.phase = ONCE_DRAINED[state.phase]

    def _clean_up(self) -> None:
        """A trial is deleted only on the word of a status that is stored, or about to be."""
        trials, steps, array = self._trials, self._plan, self._array
        goes_on = self._state.phase in UNFINISHED_PHASES
        wanted = trials.active.union(trials.unlisted() if goes_on else ())
        succeeded: list[Job] = []
        failed: list[Job] = []
        for at, job in sorted(trials.jobs.items()):
            if at in wanted or job.metadata.deletion_timestamp:
                continue
            if not trials.has_ended(at) or job.phase not in FINISHED_PHASES:
                steps.stale.append(job)
            elif self._stored.ended >> at & 1:
                (succeeded if job.phase == JobPhase.COMPLETED else failed).append(job)
        for jobs, kept in zip((succeeded, failed), self._kept(), strict=True):
            steps.prune += sorted(jobs, key=_ended_at, reverse=True)[kept:]
        ttl = array.spec.ttl_seconds_after_finished
        over = self._state.phase == array.phase and array.phase in FINISHED_PHASES
        if ttl is not None and over and self._observed.may_expire:
            expiry = _ended_at(array) + ttl
            steps.delete_array = expiry <= self._now
            steps.wake_at = None if steps.delete_array else expiry

    def _kept(self) -> tuple[int, int]:
        """How many succeeded and failed trials stay. Under a quota, logs give way to work."""
        since = self._observed.over_quota_since
        if since is None:
            return KEPT, KEPT
        if self._now < since + _QUOTA_PATIENCE:
            self._plan.wake_at = self._now + _LOOK_AGAIN
            return 0, KEPT
        return 0, KEPT if self._trials.in_phase(JobPhase.RUNNING) else 1


def _ended_at(job: Job) -> float:
    when = job.status.state.last_transition_time
    return when.timestamp() if when else 0.0
