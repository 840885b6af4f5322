"""The Job controller's own `plan`, carried out on the simulated cluster."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from controllers.job.blueprint import Blueprint, with_task_names
from controllers.job.plan import Observed, Plan, plan
from controllers.job.problem import JobError, Notice
from pyroclast.api.core import PRIORITY_CLASSES, RESOURCE_QUOTAS
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job
from pyroclast.api.meta import Object, object_key, parse
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES
from simulator.errors import RefusedError
from simulator.intake import Intake
from simulator.kubelets import Kubelets
from simulator.world import World


def owning_job(each: Object) -> str | None:
    """The key of the Job that a pod or a PodGroup belongs to."""
    owner = each.metadata.controller
    if owner and JOBS.is_target_of(owner):
        return object_key(each.metadata.namespace, owner.name)
    return None


@dataclass
class _Held:
    """What the controller keeps in memory for one Job."""

    blueprint: Blueprint | None = None
    pods: dict[str, Pod] = field(default_factory=dict)
    departed: list[Pod] = field(default_factory=list)
    group: PodGroup | None = None
    supplied: str | None = None
    problem: Notice | None = None
    wake_at: float | None = None
    ticket: int | None = None


class Jobs:
    def __init__(self, world: World, intake: Intake, kubelets: Kubelets) -> None:
        self._world = world
        self._intake = intake
        self._kubelets = kubelets
        self._held: dict[str, _Held] = {}
        self._hindered: dict[str, None] = {}
        world.subscribe(JOBS, self._job_changed)
        world.subscribe(PODS, self._pod_changed)
        world.subscribe(POD_GROUPS, self._group_changed)
        world.subscribe(RESOURCE_QUOTAS, self._retry)
        world.subscribe(PRIORITY_CLASSES, self._retry)

    def _touch(self, key: str) -> _Held:
        self._world.soon(self._reconcile, key)
        if key not in self._held:
            self._held[key] = _Held()
        return self._held[key]

    def _job_changed(self, old: Job | None, job: Job | None) -> None:
        if job is None:
            return
        held = self._touch(job.key)
        if old is None:
            try:
                held.blueprint = Blueprint(with_task_names(job))
            except JobError as error:
                held.problem = error.notice

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (key := owning_job(pod)):
            held = self._touch(key)
            if new:
                held.pods[pod.metadata.uid] = pod
            elif held.pods.pop(pod.metadata.uid, None):
                held.departed.append(pod)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if (group := new or old) and (key := owning_job(group)):
            self._touch(key).group = new

    def _retry(self, old: Object | None, new: Object | None) -> None:
        for key in self._hindered:
            self._touch(key)

    def _reconcile(self, key: str) -> None:
        world, held = self._world, self._held[key]
        if (stored := world.all(JOBS).get(key)) is None:
            return
        job = with_task_names(stored)
        if job.phase in FINISHED_PHASES and held.group is None:
            self._retire(job, held)
            return
        observed = Observed(
            job,
            held.blueprint,
            pods=list(held.pods.values()),
            departed=held.departed,
            group=held.group,
            queue=world.all(QUEUES).get(job.queue),
            priorities={name: each.value for name, each in world.all(PRIORITY_CLASSES).items()},
            supplied=held.supplied,
            problem=held.problem,
        )
        steps = plan(observed, world.now)
        held.departed = []
        if steps.status != job.status:
            job = world.put(JOBS, replace(job, status=steps.status))
        self._carry_out(job, held, steps)
        self._set_alarm(key, held, None if job.phase in FINISHED_PHASES else steps.wake_at)

    def _carry_out(self, job: Job, held: _Held, steps: Plan) -> None:
        world, group = self._world, held.group
        for pod in steps.delete_pods:
            self._kubelets.delete(pod)
        if steps.ensure_supplies or steps.remove_supplies:
            supplied = held.blueprint.edition if held.blueprint and steps.ensure_supplies else ""
            if supplied != held.supplied:
                self._touch(job.key).supplied = supplied
        if steps.create_group:
            world.create(POD_GROUPS, parse(steps.create_group, PodGroup))
        elif group and steps.delete_group:
            world.remove(POD_GROUPS, group)
        elif group:
            if steps.patch_group:
                world.patch(POD_GROUPS, group, steps.patch_group)
            self._create_pods(job, held, group, steps)

    def _create_pods(self, job: Job, held: _Held, group: PodGroup, steps: Plan) -> None:
        """As on a cluster, a task is given up at its first refusal, and tried again later."""
        if held.blueprint is None:
            return
        refusals: dict[str, Notice] = {}
        for slot in steps.create_pods:
            if slot.task in refusals:
                continue
            try:
                body = held.blueprint.pod(job, slot, group.metadata.name)
                self._intake.create_pod(parse(body, Pod))
            except (RefusedError, JobError) as error:
                refusals[slot.task] = Notice("FailedCreate", f"Cannot create its pods: {error}.")
        if (problem := next(iter(refusals.values()), None)) != held.problem:
            self._touch(job.key).problem = problem
        if problem:
            self._hindered[job.key] = None
        else:
            self._hindered.pop(job.key, None)

    def _set_alarm(self, key: str, held: _Held, when: float | None) -> None:
        if when == held.wake_at:
            return
        if held.ticket is not None:
            self._world.cancel(held.ticket)
        held.wake_at = when
        held.ticket = None if when is None else self._world.at(when, self._touch, key)

    def _retire(self, job: Job, held: _Held) -> None:
        """A finished Job bears on nothing more, and a long trace should not carry it along."""
        self._world.remove(JOBS, job)
        self._hindered.pop(job.key, None)
        for pod in list(held.pods.values()):
            self._kubelets.delete(pod)
