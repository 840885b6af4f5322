"""An array's trials during one pass: its record, joined with the Jobs and pods that exist.

A trial goes by its position among the array's indexes, which is its bit in the record.
"""

from collections.abc import Callable, Iterable, Iterator, Set

from controllers.array.orders import SUSPENDED_PHASES, trial_index
from pyroclast.api import arrays
from pyroclast.api.array_record import ArrayRecord, positions
from pyroclast.api.job import FINISHED_PHASES, Job, JobPhase
from pyroclast.api.meta import object_key
from pyroclast.api.pod import Pod


def array_of_pod(pod: Pod) -> str | None:
    """The key of the array that has this pod, for as long as the pod may be using a node."""
    name = arrays.array_of_part(pod.metadata)
    return object_key(pod.metadata.namespace, name) if name and not pod.finished else None


class Trials:
    def __init__(
        self,
        array: Job,
        indexes: arrays.Indexes,
        record: ArrayRecord,
        jobs: Iterable[Job],
        pods: Iterable[Pod],
        name_taken: Callable[[str], bool],
    ) -> None:
        self.indexes = indexes
        self.active = set(positions(record.active))
        self.held = set(positions(record.held))
        self._array = array
        self._record = record
        found = ((self._position(trial_index(array, job)), job) for job in jobs)
        self.jobs = {at: job for at, job in found if at is not None}
        self.with_pods: set[int] = set()
        """Trials that have an unfinished pod. Their Job may have ended, or be gone."""
        self._placed: set[int] = set()
        for pod in pods:
            at = self._position(arrays.index_of(pod.metadata.labels))
            # A Job of that name which is not the array's, such as an orphan, has its own pods.
            if at is not None and (at in self.jobs or not name_taken(self.name(at))):
                self.with_pods.add(at)
                if pod.spec.node_name:
                    self._placed.add(at)

    def name(self, at: int) -> str:
        return arrays.trial_name(self._array.metadata.name, self.indexes[at])

    def has_ended(self, at: int) -> bool:
        return bool(self._record.ended >> at & 1)

    @property
    def all_ended(self) -> bool:
        return self._record.ended.bit_count() == len(self.indexes) > 0

    def record_endings(self, completed: Set[int], *, stopped: bool) -> int:
        """Returns how many there are. `completed` has the indexes deleted after they succeeded.

        A trial that was deleted or terminated has failed, unless the whole array was `stopped`.
        """
        before = len(self.active)
        for at in list(self.active):
            job = self.jobs.get(at)
            phase = job.phase if job else None
            if phase == JobPhase.COMPLETED or (job is None and self.indexes[at] in completed):
                self._end(at, failed=False)
            elif phase == JobPhase.FAILED or (not stopped and _is_over(job)):
                self._end(at, failed=True)
        return before - len(self.active)

    def retry_failed(self) -> None:
        self._record.ended &= ~self._record.failed
        self._record.failed = 0

    def in_phase(self, *phases: str) -> list[int]:
        """The active trials that are in one of these."""
        found = (at for at in self.active if (job := self.jobs.get(at)) and job.phase in phases)
        return sorted(found)

    def waiting(self) -> list[int]:
        """The active trials that are in line for a node."""
        pending = self.in_phase(JobPhase.PENDING, JobPhase.RESTARTING)
        return [at for at in pending if at not in self._placed and at not in self.held]

    def at_rest(self) -> list[int]:
        """The held trials that have stopped, and so no longer count against the limit."""
        aborted = self.in_phase(JobPhase.ABORTED)
        return [at for at in aborted if at in self.held and at not in self.with_pods]

    def suspended_alone(self) -> list[int]:
        return [at for at in self.in_phase(*SUSPENDED_PHASES) if at not in self.held]

    def counted(self) -> set[int]:
        """The trials that count against the limit."""
        return self.active.difference(self.at_rest()) | self.with_pods

    def unlisted(self) -> list[int]:
        """The trials whose new Job waits for the record to list it."""
        new = (at for at, job in self.jobs.items() if not (job.status.state.phase or _is_over(job)))
        return sorted(at for at in new if at not in self.active and not self.has_ended(at))

    def without_job(self) -> Iterator[int]:
        """The trials that have yet to run and have nothing left of an earlier run, lowest first."""
        for at in positions(~self._record.ended & ((1 << len(self.indexes)) - 1)):
            if at not in self.jobs and at not in self.active and at not in self.with_pods:
                yield at

    def update_record(self) -> None:
        self._record.active = sum(1 << at for at in self.active)
        self._record.held = sum(1 << at for at in self.held)

    def _end(self, at: int, *, failed: bool) -> None:
        self.active.remove(at)
        self.held.discard(at)
        self._record.ended |= 1 << at
        self._record.failed |= failed << at

    def _position(self, index: int | None) -> int | None:
        return None if index is None else self.indexes.position(index)


def _is_over(job: Job | None) -> bool:
    return job is None or job.phase in FINISHED_PHASES or bool(job.metadata.deletion_timestamp)
