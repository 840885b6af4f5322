"""Watches arrays, their trials and their pods, and reconciles each array that may have changed."""

import time
from dataclasses import dataclass, field

from controllers.array.applier import Applier
from controllers.array.orders import array_of_trial
from controllers.array.plan import Observed, Plan, plan
from controllers.array.trials import array_of_pod
from controllers.commands import Inbox
from controllers.job import owned_objects
from controllers.job.applier import in_waves, store_status
from controllers.job.owners import Owners
from controllers.job.problem import JobError
from controllers.job.tracker import JobTracker
from controllers.owned_jobs import controls
from controllers.pacing import Coalescer, revisit, soonest
from pyroclast.api import arrays
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase
from pyroclast.api.meta import object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


@dataclass
class _Memory:
    tracker: JobTracker = field(default_factory=JobTracker)
    """For the back-off after a refusal, and the deletions under way."""
    completed: set[int] = field(default_factory=set)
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
                index = arrays.index_of(job.metadata.labels)
                succeeded = job.phase == JobPhase.COMPLETED and controls(array, job)
                if new is None and succeeded and index is not None:
                    self._arrays[array.key].completed.add(index)
                revisit(self._work, array.key, array.status.running)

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
        namespace = array.metadata.namespace
        return Observed(
            array,
            jobs=self._trials[array.key],
            pods=self._pods[array.key],
            completed=frozenset(memory.completed),
            commands=self._commands[array],
            name_taken=lambda name: object_key(namespace, name) in self._jobs.objects,
            problem=memory.tracker.problem,
            may_expire=array.phase in FINISHED_PHASES and self._owners.may_expire(array),
        )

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
        tracker = memory.tracker
        await self._applier.create(
            array, steps, tracker.deletes_sent, wary=tracker.problem is not None
        )


def register(runtime: Runtime) -> None:
    runtime.add_worker(ArrayController(runtime).run)
