"""The array controller's own `plan`, carried out on the simulated cluster."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from controllers.array.orders import Orders, array_of_trial
from controllers.array.plan import Observed, plan
from controllers.array.trial_job import trial_job
from controllers.array.trials import array_of_pod
from controllers.job.problem import Notice
from pyroclast.api import arrays
from pyroclast.api.job import JOBS, Job, JobPhase
from pyroclast.api.meta import object_key
from pyroclast.api.pod import PODS, Pod
from simulator.cluster.intake import Intake
from simulator.cluster.world import World
from simulator.errors import RefusedError


@dataclass
class _Entry:
    """What the live controller gets from its caches, for one array."""

    jobs: dict[str, Job] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    completed: set[int] = field(default_factory=set)
    orders: Orders | None = None
    problem: Notice | None = None


class Arrays:
    def __init__(self, world: World, intake: Intake) -> None:
        self._world = world
        self._intake = intake
        self._entries: defaultdict[str, _Entry] = defaultdict(_Entry)
        world.subscribe(JOBS, self._job_changed)
        world.subscribe(PODS, self._pod_changed)

    def orders_for(self, job: Job) -> Orders | None:
        """Those of its array, if the Job is a trial."""
        key = array_of_trial(job)
        return self._entries[key].orders if key else None

    def trials_of(self, array: Job) -> list[Job]:
        return list(self._entries[array.key].jobs.values())

    def notes(self) -> list[str]:
        """The report has a row for each trial that got a Job. These tell of the others."""
        notes = []
        for array in filter(arrays.is_array, self._world.all(JOBS).values()):
            counts, jobs = arrays.progress(array), self._entries[array.key].jobs
            if (left := counts.waiting + counts.running - len(jobs)) > 0:
                why = "" if jobs else f" {array.status.state.message}"
                note = f"Array {array.key}: {left} trial(s) got no Job, and are not counted.{why}"
                notes.append(note.rstrip())
        return notes

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and arrays.is_array(new):
            self._entries[new.key].orders = Orders(new)
            self._world.soon(self._reconcile, new.key)
        elif (job := new or old) and (key := array_of_trial(job)):
            entry, index = self._entries[key], arrays.index_of(job.metadata.labels)
            entry.jobs[job.key] = job
            if new is None:
                del entry.jobs[job.key]
                if job.phase == JobPhase.COMPLETED and index is not None:
                    entry.completed.add(index)
            if not (old and new and old.status.state == new.status.state):
                self._world.soon(self._reconcile, key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (key := array_of_pod(old)):
            del self._entries[key].pods[old.key]
            self._world.soon(self._reconcile, key)
        if new and (key := array_of_pod(new)):
            self._entries[key].pods[new.key] = new

    def _reconcile(self, key: str) -> None:
        world, entry = self._world, self._entries[key]
        array = world.all(JOBS).get(key)
        if array is None or not arrays.is_array(array):
            return
        observed = Observed(
            array,
            jobs=list(entry.jobs.values()),
            pods=list(entry.pods.values()),
            completed=entry.completed,
            name_taken=lambda name: object_key(array.metadata.namespace, name) in world.all(JOBS),
            problem=entry.problem,
        )
        steps = plan(observed, world.now)
        entry.completed = set()
        if steps.status != array.status:
            world.put(JOBS, replace(array, status=steps.status))
        for job in steps.stale:
            world.remove(JOBS, job)
        try:
            for index in steps.create:
                self._intake.create_job(trial_job(array, index))
            entry.problem = None
        except RefusedError as error:
            entry.problem = Notice("FailedCreate", f"A cluster would refuse them: {error}.")
        if entry.problem != observed.problem:
            world.soon(self._reconcile, key)
