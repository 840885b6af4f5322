"""Watches arrays, their trials and their pods, and reconciles each array that may have changed."""

import time
from dataclasses import dataclass, field

from controllers.array.applier import Applier
from controllers.array.orders import array_of_trial, trial_index
from controllers.array.plan import Observed, Plan, plan
from controllers.array.quota import is_over_quota
from controllers.array.trials import array_of_pod
from controllers.commands import Inbox
from controllers.job import owned_objects
from controllers.job.applier import in_waves, store_status
from controllers.job.owners import Owners
from controllers.job.problem import JobError
from controllers.job.tracker import JobTracker
from controllers.pacing import Coalescer, revisit, soonest
from pyroclast.api import arrays
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase
from pyroclast.api.meta import object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


@dataclass
class _Memory:
    tracker: JobTracker = field(default_factory=JobTracker)
    """For the back-off after a refusal, and the deletions under way."""
    completed: set[int] = field(default_factory=set)
    over_quota_since: float | None = None
    has_claims: bool = False


class ArrayController:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._applier = Applier(runtime)
        self._work = WorkQueue("arrays")
        self._statuses = Coalescer(0.5, Deferral(runtime.client.rushed, self._work.add))
        self._arrays: dict[str, _Memory] = {}
        self._commands = Inbox(runtime, JOBS, self._work)
        self._owners = Owners(runtime, self._work)
        self._jobs = runtime.informer(JOBS)
        self._trials = self._jobs.index(array_of_trial)
        self._jobs.subscribe(self._job_changed)
        self._groups = runtime.informer(POD_GROUPS)
        pods = runtime.informer(PODS)
        self._pods = pods.index(array_of_pod)
        pods.subscribe(self._pod_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=4)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and arrays.is_array(new):
            self._arrays.setdefault(new.key, _Memory())
            self._work.add(new.key)
        elif old and self._arrays.pop(old.key, None):
            self._statuses.settle(old.key)
        for job in (old, new):
            if job and (array := self._array(array_of_trial(job))):
                if new is None:
                    self._trial_deleted(array, job)
                revisit(self._work, array.key, array.status.running)

    def _trial_deleted(self, array: Job, trial: Job) -> None:
        memory, index = self._arrays[array.key], trial_index(array, trial)
        if trial.phase == JobPhase.COMPLETED and index is not None:
            memory.completed.add(index)
        memory.over_quota_since = None
        memory.tracker.succeeded()  # that may have made room under a quota
        memory.tracker.retry_now()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._arrays:
            return
        before, after = (
            {(array_of_pod(pod), pod.spec.node_name)} if pod else set() for pod in (old, new)
        )
        for key, _node in before ^ after:
            if array := self._array(key):
                revisit(self._work, array.key, array.status.running * array.spec.total_replicas)

    def _array(self, key: str | None) -> Job | None:
        return self._jobs.get(key) if key and key in self._arrays else None

    async def _reconcile(self, key: str) -> float | None:
        array = self._array(key)
        if array is None or array.metadata.deletion_timestamp or not self._owners.may_start(array):
            return None
        memory, now = self._arrays[key], time.time()
        observed = self._observe(array, memory)
        steps = plan(observed, now)
        write_in = None  # seconds until a status that is held back should be written
        if steps.status != array.status:
            write_in = None if steps.urgent else self._statuses.wait(key, now) or None
            if write_in is None:
                array = await store_status(
                    self._runtime, array, steps.status, steps.events, steps.warning
                )
        if write_in is None:
            self._statuses.settle(key)
            memory.completed -= observed.completed
        retry_in = await self._carry_out(array, steps, memory)
        wake_in = None if steps.wake_at is None else steps.wake_at - time.time()
        return soonest(write_in, retry_in, wake_in)

    def _observe(self, array: Job, memory: _Memory) -> Observed:
        namespace, jobs = array.metadata.namespace, self._trials[array.key]
        over = is_over_quota(memory.tracker.problem, jobs, self._group_of)
        memory.over_quota_since = (memory.over_quota_since or time.time()) if over else None
        return Observed(
            array,
            jobs=jobs,
            pods=self._pods[array.key],
            completed=frozenset(memory.completed),
            commands=self._commands[array],
            name_taken=lambda name: object_key(namespace, name) in self._jobs.objects,
            problem=memory.tracker.problem,
            over_quota_since=memory.over_quota_since,
            may_expire=array.phase in FINISHED_PHASES and self._owners.may_expire(array),
        )

    def _group_of(self, trial: Job) -> PodGroup | None:
        return self._groups.get(object_key(trial.metadata.namespace, trial.group_name))

    async def _carry_out(self, array: Job, steps: Plan, memory: _Memory) -> float | None:
        """Returns the seconds until a retry. One refused step does not keep the others back."""
        tracker, problem = memory.tracker, memory.tracker.problem
        due = tracker.retry_at <= time.time()
        writes = (
            [self._create(array, steps, memory), self._applier.reprioritize(array, steps)]
            if due
            else []
        )
        writes.append(self._applier.remove(array, steps, tracker.deletes_sent))
        try:
            await in_waves(writes)
            if due:
                tracker.succeeded()
        except JobError as error:
            if due:
                tracker.failed(error.notice, time.time())
        if tracker.problem != problem:
            self._work.add(array.key)  # the status shows it
        return tracker.retry_at - time.time() if tracker.problem else None

    async def _create(self, array: Job, steps: Plan, memory: _Memory) -> None:
        if steps.create and not memory.has_claims:
            await owned_objects.ensure_claims(self._runtime.client, array)
            memory.has_claims = True
        await self._applier.create(array, steps, wary=memory.tracker.problem is not None)


def register(runtime: Runtime) -> None:
    runtime.add_worker(ArrayController(runtime).run)
