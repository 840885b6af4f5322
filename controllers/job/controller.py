"""Watches Jobs and all that bears on them, and runs a pass over each Job that may have changed."""

import time
from dataclasses import dataclass, field

from controllers import metrics
from controllers.commands import Inbox
from controllers.job import supplies
from controllers.job.applier import Applier
from controllers.job.blueprint import Blueprint, with_task_names
from controllers.job.owners import Owners
from controllers.job.plan import Observed, Plan, plan
from controllers.job.problem import JobError, Notice
from controllers.job.record import RECORD_KEY
from controllers.pacing import Coalescer, revisit, soonest
from pyroclast.api import names
from pyroclast.api.core import PRIORITY_CLASSES, PriorityClass
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobStatus
from pyroclast.api.meta import Object, object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 15.0


@dataclass
class _Notes:
    """What this process knows of a Job beyond the API. Losing it costs only repeated work."""

    generation: int = -1
    blueprint: Blueprint | None = None
    supplied: str | None = None
    departed: dict[str, Pod] = field(default_factory=dict)
    unanswered: dict[object, list[str]] = field(default_factory=dict)
    """By the gist of each status that was sent and not confirmed, the departures that it counts."""
    deleted: set[str] = field(default_factory=set)
    problem: Notice | None = None
    pause: float = _FIRST_PAUSE
    retry_at: float = 0.0


class JobController:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._applier = Applier(runtime)
        self._work = WorkQueue("jobs")
        self._statuses = Coalescer(0.5, Deferral(runtime.client.rushed, self._work.add))
        self._notes: dict[str, _Notes] = {}
        self._priorities: dict[str, int] = {}
        self._commands = Inbox(runtime, JOBS, self._work)
        self._owners = Owners(runtime, self._work)
        self._jobs = runtime.informer(JOBS)
        self._in_queue = self._jobs.index(lambda job: job.queue)
        self._jobs.subscribe(self._job_changed)
        self._groups = runtime.informer(POD_GROUPS)
        self._groups.subscribe(self._group_changed)
        self._queues = runtime.informer(QUEUES)
        self._queues.subscribe(self._queue_changed)
        pods = runtime.informer(PODS)
        self._owned = pods.index(_owner_identity)
        pods.subscribe(self._pod_changed)
        runtime.informer(PRIORITY_CLASSES).subscribe(self._priority_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=16)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new:
            self._notes.setdefault(new.key, _Notes())
            self._work.add(new.key)
        elif old:
            del self._notes[old.key]
            self._statuses.settle(old.key)
            metrics.forget_job(old)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if job := self._named_owner(new or old):
            self._work.add(job.key)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if new and (old is None or old.state != new.state):
            for job in self._in_queue[new.key]:
                self._notes[job.key].retry_at = 0
                self._work.add(job.key)

    def _priority_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if new:
            self._priorities[new.key] = new.value
        elif old:
            del self._priorities[old.key]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        job = self._named_owner(old or new) or self._named_owner(new)
        if job is None or (old and new and _standing(old) == _standing(new)):
            return
        notes = self._notes[job.key]
        if old and supplies.owns(job, old):
            if new is None or (new.terminating and not old.terminating):
                notes.departed.setdefault(old.metadata.uid, old)
        elif new is None:
            notes.retry_at = 0  # an earlier Job of this name has given up a pod's name
        revisit(self._work, job.key, job.spec.total_replicas)

    def _named_owner(self, child: Object | None) -> Job | None:
        """The Job that has the name of `child`'s controller, though maybe not its UID."""
        owner = child.metadata.controller if child else None
        if child and owner and JOBS.is_target_of(owner):
            return self._jobs.get(object_key(child.metadata.namespace, owner.name))
        return None

    async def _reconcile(self, key: str) -> float | None:
        job = self._jobs.get(key)
        if job is None or job.metadata.deletion_timestamp or not self._owners.may_start(job):
            return None
        job, notes, now = with_task_names(job), self._notes[key], time.time()
        for uid in notes.unanswered.pop(_gist(job.status), ()):
            notes.departed.pop(uid, None)
        observed, reported = self._observe(job, notes), list(notes.departed)
        steps = plan(observed, now)
        unwritten = None
        if steps.status != job.status:
            unwritten = None if steps.urgent else self._statuses.wait(key, now) or None
            if unwritten is None:
                if reported:
                    notes.unanswered[_gist(steps.status)] = reported
                job = await self._applier.store(job, steps)
        if unwritten is None:
            self._statuses.settle(key)
            notes.unanswered.clear()
            for uid in reported:
                del notes.departed[uid]
        retry = await self._attempt(job, observed, steps, notes)
        due = None if steps.wake_at is None else steps.wake_at - time.time()
        return soonest(unwritten, retry, due)

    def _observe(self, job: Job, notes: _Notes) -> Observed:
        meta = job.metadata
        if notes.generation != meta.generation:
            notes.generation, notes.retry_at = meta.generation, 0
            try:
                notes.blueprint = Blueprint(job)
            except JobError as error:
                notes.blueprint, notes.problem = None, error.notice
        # Early versions of Volcano gave a group the very name of its Job.
        groups = map(self._groups.get, (object_key(meta.namespace, job.group_name), job.key))
        return Observed(
            job,
            notes.blueprint,
            pods=self._owned[object_key(meta.namespace, meta.uid)],
            departed=list(notes.departed.values()),
            group=next((group for group in groups if group and supplies.owns(job, group)), None),
            queue=self._queues.get(job.queue),
            commands=self._commands[job],
            priorities=self._priorities,
            supplied=notes.supplied,
            problem=notes.problem,
            may_expire=job.phase in FINISHED_PHASES and self._owners.may_expire(job),
        )

    async def _attempt(
        self, job: Job, observed: Observed, steps: Plan, notes: _Notes
    ) -> float | None:
        """Take the plan's steps. After a refusal, creating pauses; removing never does."""
        before = notes.problem, notes.supplied
        try:
            await self._take_down(job, observed, steps, notes)
            if (wait := notes.retry_at - time.time()) > 0:
                return wait
            if observed.blueprint:
                await self._put_up(job, observed, observed.blueprint, steps, notes)
                notes.problem, notes.pause = None, _FIRST_PAUSE
        except JobError as error:
            if error.notice.reason == "FailedDelete" or error.notice == notes.problem:
                self._events.warning(JOBS, job, *error.notice)
            notes.problem, notes.retry_at = error.notice, time.time() + notes.pause
            notes.pause = min(notes.pause * 2, _LONGEST_PAUSE)
            return notes.retry_at - time.time()
        finally:
            if (notes.problem, notes.supplied) != before:
                self._work.add(job.key)
        return None

    async def _take_down(self, job: Job, observed: Observed, steps: Plan, notes: _Notes) -> None:
        await self._applier.remove(job, observed.group, steps, notes.deleted)
        if steps.remove_supplies:
            if observed.blueprint:
                await supplies.remove(self._client, job, observed.blueprint)
            notes.supplied = ""

    async def _put_up(
        self, job: Job, observed: Observed, blueprint: Blueprint, steps: Plan, notes: _Notes
    ) -> None:
        if steps.ensure_supplies:
            notes.supplied = notes.supplied or None
            await supplies.ensure(self._client, job, blueprint)
            notes.supplied = blueprint.edition
        if steps.ensure_supplies or steps.annotate_job:
            job = await self._applier.amend(job, steps)
        await self._applier.write_group(observed.group, steps)
        if observed.group:
            wary = notes.problem is not None
            await self._applier.create_pods(
                job, blueprint, observed.group, steps.create_pods, wary=wary
            )


def _owner_identity(pod: Pod) -> str | None:
    owner = pod.metadata.controller
    if owner is None or owner.kind != JOBS.kind:
        return None
    return object_key(pod.metadata.namespace, owner.uid)


def _gist(status: JobStatus) -> object:
    """All that a pod's departure can change for good."""
    record = status.controlled_resources.get(RECORD_KEY)
    return status.state.phase, status.retry_count, status.version, record


def _standing(pod: Pod) -> object:
    """The parts of a pod that a plan reads and that can change."""
    meta, status = pod.metadata, pod.status
    return (
        status.phase,
        pod.terminating,
        names.RELEASED in meta.annotations,
        meta.owner_references,
        status.container_statuses,
        status.init_container_statuses,
    )


def register(runtime: Runtime) -> None:
    runtime.add_worker(JobController(runtime).run)
