"""One pass over a Job: from what is observed to what should be written, with no I/O."""

import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from controllers.job import gang, policies, time_limit
from controllers.job.blueprint import FORWARDING, Blueprint
from controllers.job.history import Historian
from controllers.job.job_pods import JobPods, by_slot, pod_name
from controllers.job.lifecycle import STALE, Lifecycle, Order, command_notice, next_command
from controllers.job.problem import Notice
from controllers.job.record import BACK_OFF, WHOLE_JOB, Mark, Record, Slot, read_record
from controllers.job.responses import Cause
from controllers.job.status import PLUGIN_KEY, job_status
from pyroclast.api import outcomes
from pyroclast.api.attempts import Reason
from pyroclast.api.command import Command
from pyroclast.api.duration import short_duration
from pyroclast.api.job import FINISHED_PHASES, Job, JobPhase, JobStatus
from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import GroupPhase, PodGroup, Verdict
from pyroclast.api.queue import Queue

BATCH = 256
"""The most pods created or deleted in one pass, so that a large Job still obeys Commands
promptly."""


@dataclass(frozen=True)
class Observed:
    job: Job
    blueprint: Blueprint | None
    """None if the spec cannot be run; `problem` then says why."""
    pods: Sequence[Pod] = ()
    departed: Sequence[Pod] = ()
    """Pods deleted since the status was last stored, as they were just before."""
    group: PodGroup | None = None
    queue: Queue | None = None
    time_limit: float | None = None
    """The longest that its queue lets it run."""
    commands: Sequence[Command] = ()
    order: Order | None = None
    failure: Notice | None = None
    """Why the Job must fail, whatever its policies are."""
    priorities: Mapping[str, int] = field(default_factory=dict)
    supplied: str | None = None
    """The version of the Job's PVCs and plugin objects that this process last created. Empty if it
    removed them, and None if unknown."""
    problem: Notice | None = None
    may_expire: bool = True
    """Whether its TTL may delete it."""
    keeps_history: bool = True
    """Whether its attempts are recorded in its status."""


@dataclass
class Plan:
    """The steps, in the order in which they are taken."""

    status: JobStatus
    urgent: bool = False
    """Whether `status` must be stored before any other step."""
    events: list[Notice] = field(default_factory=list)
    """To record once `status` is stored."""
    warning: Notice | None = None
    spent_command: Command | None = None
    delete_pods: list[Pod] = field(default_factory=list)
    delete_group: bool = False
    remove_supplies: bool = False
    delete_job: bool = False
    annotate_job: dict[str, str] = field(default_factory=dict)
    ensure_supplies: bool = False
    create_group: Json | None = None
    patch_group: Json = field(default_factory=dict)
    create_pods: list[Slot] = field(default_factory=list)
    wake_at: float | None = None

    def wake_by(self, time: float) -> None:
        self.wake_at = time if self.wake_at is None else min(self.wake_at, time)


def plan(observed: Observed, now: float) -> Plan:
    return _Pass(observed, now).run()


class _Pass:
    def __init__(self, observed: Observed, now: float) -> None:
        self._observed = observed
        self._job = job = observed.job
        self._now = now
        stored = read_record(job.status)
        self._inherited = stored is None and bool(job.status.state.phase)
        self._record = stored or Record()
        self._job_pods = JobPods(job, self._record, by_slot(job, observed.pods), now)
        self._life = Lifecycle(self._job_pods)
        self._plan = Plan(job.status)
        self._departed: dict[Slot, Pod] = {}
        group = observed.group
        self._group_unknown = group is not None and group.phase == GroupPhase.UNKNOWN

    def run(self) -> Plan:
        job, record, life, steps = self._job, self._record, self._life, self._plan
        committed, marked = record.commitments(), dict(record.marks)
        if self._inherited:
            self._inherit()
        known = dict(record.marks) if self._inherited else marked
        self._decide()
        self._plan_owned_objects()
        if life.active:
            self._build_up()
        else:
            self._tear_down()
        steps.delete_pods = self._job_pods.doomed()[:BATCH]
        left_alone = self._inherited and job.phase in FINISHED_PHASES and self._cleared()
        if not left_alone:
            steps.status = job_status(self._job_pods, life)
        changed = life.phase != job.phase or record.commitments() != committed
        steps.urgent = changed or bool(steps.events) or self._acts_on_marks(marked)
        if not job.status.state.phase:
            steps.urgent |= self._needs_first_phase()
        if self._observed.keeps_history and not left_alone:
            self._add_history(known)
        for timer in record.timers.values():
            steps.wake_by(timer.due)
        return steps

    def _needs_first_phase(self) -> bool:
        """Whether something waits for `Pending` to be stored. Creating the pods does not."""
        seen = self._observed
        started = any(pod.status.phase != "Pending" or pod.status.start_time for pod in seen.pods)
        return started or bool(self._departed or seen.commands or seen.order or seen.failure)

    def _add_history(self, marked: Mapping[Slot, Mark]) -> None:
        group, steps = self._observed.group, self._plan
        historian = Historian(self._job_pods, self._life, marked, self._departed, group)
        steps.status = historian.with_history(steps.status)
        steps.urgent |= historian.urgent

    def _acts_on_marks(self, stored: Mapping[Slot, Mark]) -> bool:
        """Whether this pass deletes or replaces a pod because of a mark that is not stored yet."""
        marks = self._record.marks
        if self._life.active and not stored.keys() <= marks.keys():
            return True
        return any(m is Mark.DROPPED and stored.get(slot) is not m for slot, m in marks.items())

    def _decide(self) -> None:
        """Commands come first, then policies, then what the counts call for."""
        job_pods, life = self._job_pods, self._life
        # What the webhook stored wins: a watch that was cut may have missed the pod's end.
        recorded = outcomes.deleted_pods(self._job.status)
        self._departed = by_slot(self._job, [*self._observed.departed, *recorded])
        causes = job_pods.update_record(self._departed)
        if not self._job.status.state.phase:
            # Clients expect Pending first. Only a pod's event would be lost by waiting for that.
            self._answer(causes)
            return
        if not self._inherited:
            life.accept_written_phase()
        if not life.active:
            life.drop_unfinished()
        self._obey_command()
        if life.active:
            self._answer(causes)
        if life.phase == self._job.phase and not self._plan.events:
            life.advance(cleared=self._cleared(), blocked=gang.blocked_tasks(job_pods))
        self._obey_owner()
        if self._observed.failure and life.active:
            self._fail(self._observed.failure)
        self._keep_time()

    def _keep_time(self) -> None:
        limit, life = self._observed.time_limit, self._life
        clock = None if life.phase in FINISHED_PHASES else time_limit.wound(self._job_pods, limit)
        self._record.clock = clock
        if clock is None or clock.deadline is None or not life.active:
            return
        if self._now < clock.deadline:
            self._plan.wake_by(clock.deadline)
            return
        message = f"It has run for {short_duration(clock.limit)}, the time limit of its queue"
        self._fail(Notice(Reason.TIME_LIMIT, message))

    def _fail(self, why: Notice) -> None:
        self._life.fail(*why)
        self._record.clock = None
        self._plan.events.append(why)

    def _inherit(self) -> None:
        self._job_pods.inherit()
        self._record.unknown = self._group_unknown
        if any(key.startswith(PLUGIN_KEY) for key in self._job.status.controlled_resources):
            self._record.supplied = STALE

    def _cleared(self) -> bool:
        return self._observed.group is None and not self._record.supplied

    def _obey_command(self) -> None:
        """Carry out the oldest Command. The record keeps its UID, so it cannot act twice."""
        life, record, steps = self._life, self._record, self._plan
        steps.spent_command = command = next_command(self._observed.commands, record.command)
        if command is None or command.metadata.uid == record.command:
            return
        record.command = command.metadata.uid
        acts = life.can(command.action)
        event, state = command_notice(command, None if acts else f"a Job that is {life.phase}")
        steps.events.append(event)
        if acts:
            life.act(command.action, WHOLE_JOB, *state)

    def _obey_owner(self) -> None:
        """A Job whose pods have just finished ends as they call for, and not as its owner does."""
        order, life = self._observed.order, self._life
        if order and life.can(order.action):
            life.act(order.action, WHOLE_JOB, order.reason, order.message)
            self._plan.events.append(Notice(order.reason, order.message))

    def _answer(self, causes: list[Cause]) -> None:
        life = self._life
        # A group also turns Unknown for lack of finished pods, until its minimum is lowered.
        unknown = self._group_unknown and gang.lacks_members(self._job_pods)
        for firing in policies.firings(self._job_pods, causes, unknown):
            if firing.at > self._now:
                self._plan.wake_by(firing.at)
                break
            self._record.timers.pop((firing.slot, firing.event), None)
            if life.active and firing.slot not in life.restarted:
                self._fire(firing)

    def _fire(self, firing: policies.Firing) -> None:
        if self._life.can(firing.action, firing.slot):
            subject = "the PodGroup"
            if firing.slot != WHOLE_JOB:
                subject = f"pod {pod_name(self._job, firing.slot)}"
            message = f"{firing.action} after {firing.event} of {subject}"
            self._life.act(firing.action, firing.slot, firing.event, message)
            self._plan.events.append(Notice("ExecuteAction", message))

    def _plan_owned_objects(self) -> None:
        supplied = self._observed.supplied
        if supplied is not None and bool(supplied) == self._life.active:
            self._record.supplied = supplied

    def _tear_down(self) -> None:
        job, steps, group = self._job, self._plan, self._observed.group
        steps.delete_group = group is not None and not group.metadata.deletion_timestamp
        steps.remove_supplies = bool(self._record.supplied)
        ttl, ended = job.spec.ttl_seconds_after_finished, job.status.state.last_transition_time
        if ttl is not None and ended and job.phase in FINISHED_PHASES and self._observed.may_expire:
            expiry = ended.timestamp() + ttl
            steps.delete_job = expiry <= self._now
            if not steps.delete_job:
                steps.wake_by(expiry)

    def _build_up(self) -> None:
        observed, steps = self._observed, self._plan
        job, blueprint, group, queue = self._job, observed.blueprint, observed.group, observed.queue
        problem = observed.problem
        if queue is None and group is None:
            problem = Notice("PodGroupError", f"Queue {job.queue} does not exist")
        elif blueprint:
            blocked = gang.blocked_tasks(self._job_pods)
            spec = gang.group_spec(self._job_pods, blueprint, blocked, observed.priorities)
            if group is None:
                steps.create_group = gang.group_body(job, blueprint, spec)
            elif not group.metadata.deletion_timestamp:
                vacant = list(itertools.islice(self._vacancies(blocked), BATCH))
                unbound = (not pod.spec.node_name for pod in self._job_pods.live().values())
                waiting = bool(vacant) or any(unbound)
                steps.patch_group = gang.group_change(group, blueprint, spec, waiting=waiting)
                steps.create_pods = vacant[: self._pods_allowed(group)]
            outdated = self._record.supplied != blueprint.edition
            steps.ensure_supplies = outdated or bool(blueprint.edition and steps.create_pods)
        forwarded = job.metadata.annotations.get(FORWARDING) == "true"
        if queue and queue.spec.extend_clusters and not forwarded:
            steps.annotate_job = {FORWARDING: "true"}
        if self._life.phase != JobPhase.RESTARTING:
            self._explain(problem)

    def _pods_allowed(self, group: PodGroup) -> int | None:
        """How many more pods the scheduler lets the Job create; None for any number."""
        if group.phase == GroupPhase.PENDING:
            return 0
        limit = group.pod_limit
        return None if limit is None else max(0, limit - len(self._job_pods.pods))

    def _vacancies(self, blocked: Set[str]) -> Iterator[Slot]:
        record, filled = self._record, self._job_pods.pods
        for task in self._job.spec.tasks:
            if task.name not in blocked:
                for slot in (Slot(task.name, ordinal) for ordinal in range(task.replicas)):
                    held_back = (slot, BACK_OFF) in record.timers
                    if slot not in record.marks and slot not in filled and not held_back:
                        yield slot

    def _explain(self, problem: Notice | None) -> None:
        """Show why the Job waits, and nothing once it does not."""
        group, life, state = self._observed.group, self._life, self._job.status.state
        verdict = group.verdict(Verdict.UNSCHEDULABLE) if group else None
        life.reason, life.message = problem or ("", "")
        if verdict and not problem:
            life.reason, life.message = verdict.reason or verdict.type, verdict.message
        if life.reason and (life.reason, life.message) != (state.reason, state.message):
            self._plan.warning = problem or Notice("PodGroupPending", life.message or life.reason)
