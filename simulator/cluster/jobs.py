"""The Job controller's own `plan` and tracker, carried out on the simulated cluster."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from controllers.job.blueprint import Blueprint, with_task_names
from controllers.job.plan import BATCH, Observed, Plan, plan
from controllers.job.policies import has_policies
from controllers.job.problem import JobError, Notice
from controllers.job.tracker import JobTracker
from pyroclast.api.arrays import is_array
from pyroclast.api.core import PRIORITY_CLASSES, RESOURCE_QUOTAS
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase
from pyroclast.api.meta import Object, object_key, parse
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup, Verdict
from pyroclast.api.queue import QUEUES, Queue
from simulator.cluster.arrays import Arrays
from simulator.cluster.intake import Intake
from simulator.cluster.kubelets import Kubelets
from simulator.cluster.world import World
from simulator.errors import RefusedError

_STEADY = (JobPhase.PENDING, JobPhase.RUNNING)


def owning_job(each: Object) -> str | None:
    """The key of the Job that a pod or a PodGroup belongs to."""
    owner = each.metadata.controller
    if owner and JOBS.is_target_of(owner):
        return object_key(each.metadata.namespace, owner.name)
    return None


@dataclass
class _Entry:
    """One Job's tracker, with what the live controller gets from its caches and work queue."""

    tracker: JobTracker = field(default_factory=lambda: JobTracker(keeps_history=False))
    pods: dict[str, Pod] = field(default_factory=dict)
    group: PodGroup | None = None
    wake_at: float | None = None
    ticket: int | None = None
    settled: bool = False
    """Whether another pass would decide nothing. Any change that it could act on clears this."""


class Jobs:
    def __init__(self, world: World, intake: Intake, kubelets: Kubelets, arrays: Arrays) -> None:
        self._arrays = arrays
        self._world = world
        self._intake = intake
        self._kubelets = kubelets
        self._entries: dict[str, _Entry] = {}
        self._refused: dict[str, None] = {}
        world.subscribe(JOBS, self._job_changed)
        world.subscribe(PODS, self._pod_changed)
        world.subscribe(POD_GROUPS, self._group_changed)
        world.subscribe(QUEUES, self._queue_changed)
        world.subscribe(RESOURCE_QUOTAS, self._retry)
        world.subscribe(PRIORITY_CLASSES, self._retry)

    def _enqueue(self, key: str, *, matters: bool = True) -> _Entry:
        """The Job takes its turn even if the change does not matter, since a later one may."""
        self._world.soon(self._reconcile, key)
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = _Entry()
        entry.settled &= not matters
        return entry

    def _job_changed(self, old: Job | None, job: Job | None) -> None:
        if job and not is_array(job):
            self._enqueue(job.key)
        elif job:
            for trial in self._arrays.trials_of(job):
                orders = self._arrays.orders_for(trial)
                if orders and orders.concern(trial):
                    self._enqueue(trial.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (key := owning_job(pod)):
            entry = self._enqueue(key)
            if old:
                entry.tracker.pod_changed(old, new)
            if new:
                entry.pods[pod.metadata.uid] = pod
            else:
                entry.pods.pop(pod.metadata.uid, None)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if (group := new or old) and (key := owning_job(group)):
            same = old and new and _read_by_job(old) == _read_by_job(new)
            self._enqueue(key, matters=not same).group = new

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if old and new and not old.has_time_limit_of(new):
            for key in [key for key, entry in self._entries.items() if entry.pods]:
                self._enqueue(key)

    def _retry(self, old: Object | None, new: Object | None) -> None:
        """Refused pods are retried when a quota or PriorityClass changes, and not after the
        tracker's back-off: a timer that fires for ever would keep the simulation from ending."""
        for key in self._refused:
            self._enqueue(key)

    def _reconcile(self, key: str) -> None:
        world, entry = self._world, self._entries[key]
        if entry.settled or (stored := world.all(JOBS).get(key)) is None:
            return
        job, orders = with_task_names(stored), self._arrays.orders_for(stored)
        if orders and not orders.may_start(job):
            return
        if job.phase in FINISHED_PHASES and entry.group is None:
            self._retire(job, entry)
            return
        observed = entry.tracker.observe(
            job,
            pods=list(entry.pods.values()),
            group=entry.group,
            queues=world.all(QUEUES),
            order=orders.order(job) if orders else None,
            priorities={name: each.value for name, each in world.all(PRIORITY_CLASSES).items()},
        )
        steps = plan(observed, world.now)
        if steps.status != job.status:
            job = world.put(JOBS, replace(job, status=steps.status))
        entry.tracker.status_stored(observed)
        self._carry_out(job, observed, steps, entry.tracker)
        if (entry.tracker.problem, entry.tracker.supplied) != (observed.problem, observed.supplied):
            self._enqueue(key)  # the status shows both
        else:
            entry.settled = orders is None and _is_settled(observed, steps)
        self._set_timer(key, entry, None if job.phase in FINISHED_PHASES else steps.wake_at)

    def _carry_out(self, job: Job, observed: Observed, steps: Plan, tracker: JobTracker) -> None:
        world, group, blueprint = self._world, observed.group, observed.blueprint
        for pod in steps.delete_pods:
            self._kubelets.delete(pod)
        if blueprint and steps.ensure_supplies:
            tracker.supplies_created(blueprint)
        elif steps.remove_supplies:
            tracker.supplies_removed()
        if steps.create_group:
            world.create(POD_GROUPS, parse(steps.create_group, PodGroup))
        elif group and steps.delete_group:
            world.remove(POD_GROUPS, group)
        elif group and blueprint:
            if steps.patch_group:
                world.patch(POD_GROUPS, group, steps.patch_group)
            if refusal := self._create_pods(job, blueprint, group, steps):
                tracker.failed(refusal, world.now)
                self._refused[job.key] = None
            else:
                tracker.succeeded()
                self._refused.pop(job.key, None)

    def _create_pods(
        self, job: Job, blueprint: Blueprint, group: PodGroup, steps: Plan
    ) -> Notice | None:
        """Returns the first refusal. As on a cluster, the rest of that task is then skipped."""
        refusals: dict[str, Notice] = {}
        for slot in steps.create_pods:
            if slot.task in refusals:
                continue
            try:
                body = blueprint.pod(job, slot, group.metadata.name)
                self._intake.create_pod(parse(body, Pod))
            except (RefusedError, JobError) as error:
                refusals[slot.task] = Notice("FailedCreate", f"Cannot create its pods: {error}.")
        return next(iter(refusals.values()), None)

    def _set_timer(self, key: str, entry: _Entry, when: float | None) -> None:
        if when == entry.wake_at:
            return
        if entry.ticket is not None:
            self._world.cancel(entry.ticket)
        entry.wake_at = when
        entry.ticket = None if when is None else self._world.at(when, self._enqueue, key)

    def _retire(self, job: Job, entry: _Entry) -> None:
        """Delete a finished Job and its pods, so that they do not slow down a long trace."""
        self._world.remove(JOBS, job)
        self._refused.pop(job.key, None)
        for pod in list(entry.pods.values()):
            if pod.finished:
                self._world.remove(PODS, pod)
            else:
                self._kubelets.delete(pod)


def _is_settled(observed: Observed, steps: Plan) -> bool:
    """Whether the pass that follows from this one's own writes would only count the new pods.

    That holds for a Job without policies, stages or a time limit, none of whose pods has ended.
    """
    job, blueprint, status = observed.job, observed.blueprint, steps.status
    if not blueprint or blueprint.stages or observed.time_limit or has_policies(job):
        return False
    if observed.keeps_history or observed.departed or steps.events or steps.wake_at:
        return False
    return (
        job.phase in _STEADY
        and status.state.phase in _STEADY
        and bool(job.status.state.phase or (status.min_available and not observed.pods))
        and not (status.succeeded or status.failed or status.terminating)
        and len(steps.create_pods) < BATCH
    )


def _read_by_job(group: PodGroup) -> object:
    """The parts of its PodGroup that a settled Job's pass depends on."""
    phase = group.phase if group.phase in (GroupPhase.PENDING, GroupPhase.UNKNOWN) else None
    return group.metadata, group.spec, phase, group.pod_limit, group.verdict(Verdict.UNSCHEDULABLE)
