"""What an array's stored status asks of its trials. The Job controller obeys it.

A trial starts only once that status lists it. So a trial that ran is never forgotten, and two
controllers cannot both fill the same place under the array's limit.
"""

from typing import TYPE_CHECKING

from controllers.job.lifecycle import Order
from pyroclast.api import arrays
from pyroclast.api.array_record import ArrayRecord, read_record
from pyroclast.api.job import JOBS, Job, JobAction, JobPhase
from pyroclast.api.meta import object_key
from pyroclast.kube.workqueue import WorkQueue

if TYPE_CHECKING:  # The simulator uses this module, also where the runtime cannot be imported.
    from pyroclast.process.runtime import Runtime

SUSPENDED_PHASES = (JobPhase.ABORTING, JobPhase.ABORTED)
ACTIVE_PHASES = (JobPhase.PENDING, JobPhase.RUNNING, JobPhase.RESTARTING)
UNFINISHED_PHASES = (*ACTIVE_PHASES, *SUSPENDED_PHASES)


def array_of_trial(job: Job) -> str | None:
    """The key of the trial's array, or of an earlier array of that name."""
    owner = job.metadata.controller if arrays.is_trial(job) else None
    return object_key(job.metadata.namespace, owner.name) if owner else None


def trial_index(array: Job, job: Job) -> int | None:
    """None unless the Job is a trial of this very array."""
    own = _controls(array, job) and arrays.is_trial(job)
    return arrays.index_of(job.metadata.labels) if own else None


def _controls(array: Job, job: Job) -> bool:
    owner = job.metadata.controller
    return owner is not None and owner.uid == array.metadata.uid


class Orders:
    """Those of one array, as it is now."""

    def __init__(self, array: Job) -> None:
        self._array = array
        self._record = read_record(array.status) or ArrayRecord("")
        self._indexes = arrays.indexes_of(array)

    def may_start(self, job: Job) -> bool:
        if job.status.state.phase or trial_index(self._array, job) is None:
            return True
        return self._is_in(self._record.active, job)

    def order(self, job: Job) -> Order | None:
        array = self._array
        name, active = array.metadata.name, job.phase in ACTIVE_PHASES
        if not active and job.status.state.reason != arrays.HELD:
            return None
        if not self._is_in(self._record.active, job):
            return None
        if array.phase in arrays.STOPPED_PHASES:
            stop = Order(JobAction.TERMINATE_JOB, "ArrayStopped", f"Array {name} was stopped")
            return stop if active else None
        if self._is_in(self._record.held, job):
            why = "is suspended" if array.phase in SUSPENDED_PHASES else "has a lower limit now"
            return (
                Order(JobAction.ABORT_JOB, arrays.HELD, f"Array {name} {why}") if active else None
            )
        resume = Order(JobAction.RESUME_JOB, "ResumedByArray", f"Array {name} has room for it")
        return None if active else resume

    def concern(self, job: Job) -> bool:
        """Whether the Job controller may have something to do about them for this trial."""
        return not job.status.state.phase or self.order(job) is not None

    def _is_in(self, trials: int, job: Job) -> bool:
        index = trial_index(self._array, job)
        position = None if index is None else self._indexes.position(index)
        return position is not None and bool(trials >> position & 1)


class TrialOrders:
    """The orders of every array. Queues a trial's key whenever there is a new one for it."""

    def __init__(self, runtime: "Runtime", work: WorkQueue) -> None:
        self._work = work
        self._orders: dict[str, Orders] = {}
        """By the array's UID."""
        self._jobs = runtime.informer(JOBS)
        self._trials = self._jobs.index(array_of_trial)
        self._jobs.subscribe(self._job_changed)

    def may_start(self, job: Job) -> bool:
        """A new trial whose array is gone never starts: it is about to be deleted too."""
        if job.status.state.phase or (key := array_of_trial(job)) is None:
            return True
        if orders := self._orders_for(job):
            return orders.may_start(job)
        owner = self._jobs.get(key)
        return owner is not None and _controls(owner, job)

    def order(self, job: Job) -> Order | None:
        orders = self._orders_for(job)
        return orders.order(job) if orders else None

    def _orders_for(self, job: Job) -> Orders | None:
        owner = job.metadata.controller
        return self._orders.get(owner.uid) if owner else None

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old:
            self._orders.pop(old.metadata.uid, None)
        if new and arrays.is_array(new):
            orders = self._orders[new.metadata.uid] = Orders(new)
            concerned = (trial.key for trial in self._trials[new.key] if orders.concern(trial))
            for key in sorted(concerned, key=lambda key: (len(key), key)):  # by index
                self._work.add(key)
