"""What the controller remembers of one Job between passes, and the rules for updating it.

There is no I/O and no clock here, so the live controller and the simulator share it. Each pass
calls `observe`, gives the result to `plan`, carries the plan out, and reports what happened.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from controllers.job.blueprint import Blueprint
from controllers.job.lifecycle import Order
from controllers.job.plan import Observed
from controllers.job.problem import JobError, Notice
from controllers.job.record import RECORD_KEY
from pyroclast.api.attempts import HISTORY_KEY
from pyroclast.api.command import Command
from pyroclast.api.job import Job, JobStatus
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.queue import Queue, time_limit

_FIRST_BACK_OFF = 0.25
_LONGEST_BACK_OFF = 15.0


class JobTracker:
    """None of this is stored in the API. Losing it costs only repeated work."""

    def __init__(self, *, keeps_history: bool = True) -> None:
        """Without `keeps_history`, it begins to once a pod fails, since retries need that."""
        self.problem: Notice | None = None
        """Why the spec cannot be run, or why the last write failed."""
        self.supplied: str | None = None
        """The version of the Job's Service, Secret and other objects that is in place. Empty
        once they are removed, and None if unknown."""
        self.retry_at = 0.0
        """Until then, nothing should be created for the Job."""
        self.deletes_sent: set[str] = set()
        """The UIDs of objects that were deleted, though the cache may still show them."""
        self._keeps_history = keeps_history
        self._back_off = _FIRST_BACK_OFF
        self._generation: int | None = None
        self._blueprint: Blueprint | None = None
        self._departed: dict[str, Pod] = {}
        """By UID, deleted pods that no stored status has counted yet."""
        self._unconfirmed: dict[object, Sequence[Pod]] = {}
        """For each status write that got no answer, the deleted pods that it counts."""

    def pod_changed(self, old: Pod, new: Pod | None) -> None:
        """Keep a pod as it was just before its deletion, which may overwrite how it ended."""
        self._keeps_history |= new is not None and new.status.phase == "Failed"
        if new is None or (new.terminating and not old.terminating):
            if new and not old.finished and new.status.conditions != old.status.conditions:
                # A watch that was cut shows the reason for an eviction only with the deletion.
                old = replace(old, status=replace(old.status, conditions=new.status.conditions))
            self._departed.setdefault(old.metadata.uid, old)

    def observe(
        self,
        job: Job,
        *,
        pods: Sequence[Pod],
        group: PodGroup | None,
        queues: Mapping[str, Queue],
        priorities: Mapping[str, int],
        commands: Sequence[Command] = (),
        order: Order | None = None,
        failure: Notice | None = None,
        may_expire: bool = True,
    ) -> Observed:
        """Begin a pass: the input of `plan`, from the cluster's objects and what is remembered."""
        # If the Job shows a status whose write seemed to fail, its deletions must not count twice.
        self._forget(self._unconfirmed.pop(_fingerprint(job.status), ()))
        if self._generation != job.metadata.generation:
            self._read_spec(job)
        return Observed(
            job,
            self._blueprint,
            pods=pods,
            departed=list(self._departed.values()),
            group=group,
            queue=queues.get(job.queue),
            time_limit=time_limit(queues, job.queue, group.queue if group else job.queue),
            commands=commands,
            order=order,
            failure=failure,
            priorities=priorities,
            supplied=self.supplied,
            problem=self.problem,
            may_expire=may_expire,
            keeps_history=self._keeps_history,
        )

    def sending_status(self, observed: Observed, status: JobStatus) -> None:
        """Call before writing the status that was planned from `observed`."""
        if observed.departed:
            self._unconfirmed[_fingerprint(status)] = _gone(observed)

    def status_stored(self, observed: Observed) -> None:
        """The status that was planned from `observed` is stored, or needed no write."""
        self._unconfirmed.clear()
        self._forget(_gone(observed))

    def creating_supplies(self) -> None:
        """If this fails halfway some will exist, so they no longer count as removed."""
        self.supplied = self.supplied or None

    def supplies_created(self, blueprint: Blueprint) -> None:
        self.supplied = blueprint.edition

    def supplies_removed(self) -> None:
        self.supplied = ""

    def succeeded(self) -> None:
        """Everything that the plan asked to create was created."""
        self.problem, self._back_off = None, _FIRST_BACK_OFF

    def failed(self, problem: Notice, now: float) -> None:
        """A write was refused. Each failure in a row doubles the wait before the next try."""
        self.problem, self.retry_at = problem, now + self._back_off
        self._back_off = min(self._back_off * 2, _LONGEST_BACK_OFF)

    def retry_now(self) -> None:
        """Something has changed that may cure the last failure."""
        self.retry_at = 0

    def _read_spec(self, job: Job) -> None:
        self._generation = job.metadata.generation
        self.retry_now()
        try:
            self._blueprint = Blueprint(job)
        except JobError as error:
            self._blueprint, self.problem = None, error.notice

    def _forget(self, departed: Sequence[Pod]) -> None:
        for pod in departed:
            self._departed.pop(pod.metadata.uid, None)


def _gone(observed: Observed) -> list[Pod]:
    """A pod that is still terminating is counted only once it has gone, so it is kept till then."""
    present = {pod.metadata.uid for pod in observed.pods} if observed.departed else ()
    return [pod for pod in observed.departed if pod.metadata.uid not in present]


def _fingerprint(status: JobStatus) -> object:
    """The parts of a status that a pod's deletion can change permanently."""
    record, history = map(status.controlled_resources.get, (RECORD_KEY, HISTORY_KEY))
    return status.state.phase, status.retry_count, status.version, record, history
