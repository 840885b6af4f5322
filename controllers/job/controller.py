"""Watches Jobs and the objects that affect them, and reconciles each Job that may have changed."""

import time
from collections.abc import Sequence

from controllers import metrics
from controllers.array.orders import TrialOrders
from controllers.commands import Inbox
from controllers.job import owned_objects
from controllers.job.applier import Applier
from controllers.job.blueprint import Blueprint, with_task_names
from controllers.job.owners import Owners
from controllers.job.plan import Observed, Plan, plan
from controllers.job.problem import JobError
from controllers.job.start_errors import StartErrors
from controllers.job.tracker import JobTracker
from controllers.pacing import Coalescer, revisit, soonest
from pyroclast.api import names
from pyroclast.api.arrays import is_array
from pyroclast.api.core import PRIORITY_CLASSES, PriorityClass
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job
from pyroclast.api.meta import Object, object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_STATUS_WINDOW = 0.5


class JobController:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._applier = Applier(runtime)
        self._work = WorkQueue("jobs")
        self._statuses = Coalescer(_STATUS_WINDOW, Deferral(runtime.client.rushed, self._work.add))
        self._trackers: dict[str, JobTracker] = {}
        self._priorities: dict[str, int] = {}
        self._commands = Inbox(runtime, JOBS, self._work)
        self._owners = Owners(runtime, self._work)
        self._trial_orders = TrialOrders(runtime, self._work)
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
        start_errors = StartErrors(runtime.client, self._jobs.get, self._pods_of, self._work.add)
        self._start_failure = start_errors.failure
        runtime.add_worker(start_errors.run)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=16)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new:
            self._trackers.setdefault(new.key, JobTracker())
            self._work.add(new.key)
        elif old:
            del self._trackers[old.key]
            self._statuses.settle(old.key)
            metrics.forget_job(old)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if job := self._named_owner(new or old):
            # Free resources are kept for a group that was just admitted, until its pods exist.
            admitted = old and new and old.phase == GroupPhase.PENDING != new.phase
            self._work.add(job.key, urgent=bool(admitted))

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if new and (old is None or old.state != new.state):
            for job in self._in_queue[new.key]:
                self._trackers[job.key].retry_now()
                self._work.add(job.key)
        if old and new and not old.has_time_limit_of(new):
            for job in self._jobs.objects.values():
                if job.status.running or job.status.pending:
                    self._work.add(job.key)

    def _priority_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if new:
            self._priorities[new.key] = new.value
        elif old:
            del self._priorities[old.key]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        job = self._named_owner(old or new) or self._named_owner(new)
        if job is None or (old and new and _planned_fields(old) == _planned_fields(new)):
            return
        tracker = self._trackers[job.key]
        if old and owned_objects.owns(job, old):
            tracker.pod_changed(old, new)
        elif new is None:
            tracker.retry_now()  # an earlier Job of this name has given up a pod's name
        revisit(self._work, job.key, job.spec.total_replicas)

    def _named_owner(self, child: Object | None) -> Job | None:
        """The Job that has the name of `child`'s controller, though maybe not its UID."""
        owner = child.metadata.controller if child else None
        if child and owner and JOBS.is_target_of(owner):
            return self._jobs.get(object_key(child.metadata.namespace, owner.name))
        return None

    async def _reconcile(self, key: str) -> float | None:
        job = self._jobs.get(key)
        if job is None or job.metadata.deletion_timestamp or is_array(job):
            return None
        if not (self._owners.may_start(job) and self._trial_orders.may_start(job)):
            return None
        job, tracker, now = with_task_names(job), self._trackers[key], time.time()
        observed = self._observe(job, tracker)
        steps = plan(observed, now)
        write_in = None  # seconds until a status that is held back should be written
        if steps.status != job.status:
            write_in = self._status_delay(observed, steps, now) or None
            if write_in is None:
                tracker.sending_status(observed, steps.status)
                job = await self._applier.store(job, steps)
        if write_in is None:
            self._statuses.settle(key)
            tracker.status_stored(observed)
        retry_in = await self._carry_out(job, observed, steps, tracker)
        wake_in = None if steps.wake_at is None else steps.wake_at - time.time()
        return soonest(write_in, retry_in, wake_in)

    def _status_delay(self, observed: Observed, steps: Plan, now: float) -> float:
        """The seconds for which a changed status may be held back."""
        if steps.urgent:
            return 0
        job = observed.job
        if steps.create_pods and not (observed.pods or observed.problem):
            return _STATUS_WINDOW  # the first pods go first, and they change the status again
        first = not job.status.state.phase and not steps.create_group
        return self._statuses.wait(job.key, now, prompt=first)

    def _pods_of(self, job: Job) -> Sequence[Pod]:
        return self._owned[object_key(job.metadata.namespace, job.metadata.uid)]

    def _observe(self, job: Job, tracker: JobTracker) -> Observed:
        meta = job.metadata
        # Early versions of Volcano gave a group the very name of its Job.
        groups = map(self._groups.get, (object_key(meta.namespace, job.group_name), job.key))
        return tracker.observe(
            job,
            pods=self._pods_of(job),
            group=next(
                (group for group in groups if group and owned_objects.owns(job, group)), None
            ),
            queues=self._queues.objects,
            commands=self._commands[job],
            order=self._trial_orders.order(job),
            failure=self._start_failure(job),
            priorities=self._priorities,
            may_expire=job.phase in FINISHED_PHASES and self._owners.may_expire(job),
        )

    async def _carry_out(
        self, job: Job, observed: Observed, steps: Plan, tracker: JobTracker
    ) -> float | None:
        """Returns the seconds until a retry. After a refusal, only creating backs off."""
        before = tracker.problem, tracker.supplied
        try:
            await self._remove(job, observed, steps, tracker)
            if (wait := tracker.retry_at - time.time()) > 0:
                return wait
            if observed.blueprint:
                await self._create(job, observed, observed.blueprint, steps, tracker)
                tracker.succeeded()
        except JobError as error:
            if error.notice.reason == "FailedDelete" or error.notice == tracker.problem:
                self._events.warning(JOBS, job, *error.notice)
            tracker.failed(error.notice, time.time())
            return tracker.retry_at - time.time()
        finally:
            if (tracker.problem, tracker.supplied) != before:
                self._work.add(job.key)  # the status shows both
        return None

    async def _remove(self, job: Job, observed: Observed, steps: Plan, tracker: JobTracker) -> None:
        await self._applier.remove(job, observed.group, steps, tracker.deletes_sent)
        if steps.remove_supplies:
            if observed.blueprint:
                await owned_objects.remove(self._client, job, observed.blueprint)
            tracker.supplies_removed()

    async def _create(
        self, job: Job, observed: Observed, blueprint: Blueprint, steps: Plan, tracker: JobTracker
    ) -> None:
        if steps.ensure_supplies:
            tracker.creating_supplies()
            await owned_objects.ensure(self._client, job, blueprint)
            tracker.supplies_created(blueprint)
        if steps.ensure_supplies or steps.annotate_job:
            job = await self._applier.amend(job, steps)
        await self._applier.write_group(observed.group, steps)
        if observed.group:
            wary = tracker.problem is not None
            await self._applier.create_pods(
                job, blueprint, observed.group, steps.create_pods, wary=wary
            )


def _owner_identity(pod: Pod) -> str | None:
    owner = pod.metadata.controller
    if owner is None or owner.kind != JOBS.kind:
        return None
    return object_key(pod.metadata.namespace, owner.uid)


def _planned_fields(pod: Pod) -> object:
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
