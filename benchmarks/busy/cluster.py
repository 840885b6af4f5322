"""A cluster around the engine, in virtual time. It plays the Jobs' controller and the kubelets."""

import heapq
import math
from collections import deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from benchmarks.busy import bodies, layout, objects, setup
from benchmarks.busy.claims import Claims
from benchmarks.busy.timing import TimedEngine
from benchmarks.busy.usage import Usage
from benchmarks.busy.workload import Gang, Workload
from benchmarks.report import BenchmarkError
from pyroclast.api.pod import PODS, Pod, PodSpec
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from scheduler.engine.decisions import Bind, Evict, Release

_START = 1_800_000_000.0
_TERMINATE_FOR = 1.0
_MOST_STEPS = 1_000_000
"""At one moment. An engine that wants more will never rest."""


@dataclass
class _Job:
    gang: Gang
    spec: PodSpec
    group: PodGroup
    pods: dict[str, Pod] = field(default_factory=dict)
    running: int = 0
    ends: float | None = None
    """Set while all its pods run."""


class Cluster:
    def __init__(self, workload: Workload, *, pods_first: bool = False) -> None:
        """With `pods_first`, pods do not wait for their group's admission, as with operators."""
        self.now = _START
        self.engine = TimedEngine(setup.configuration(workload.scenario))
        self.usage = Usage(workload)
        self.binds = self.evictions = 0
        self.started: dict[str, float] = {}
        """When each job last started, by name."""
        self._workload = workload
        self._pods_first = pods_first
        self._jobs: dict[str, _Job] = {}
        self._ends: list[tuple[float, str]] = []
        self._terminating: deque[tuple[float, _Job, Pod]] = deque()
        self._due: float | None = None
        self._claims = None
        if workload.scenario.claims:
            self._claims = Claims(
                workload, lambda kind, old, new: self.engine.observe(kind, old, new, self.now)
            )
        for resource, each in setup.objects(workload):
            self.engine.observe(resource, None, each, self.now)

    @property
    def waiting(self) -> int:
        return sum(job.ends is None for job in self._jobs.values())

    def is_running(self, name: str) -> bool:
        return self._jobs[f"default/{name}"].ends is not None

    def waiting_groups(self) -> list[PodGroup]:
        return [job.group for job in self._jobs.values() if job.ends is None]

    def run_to_next_end(self) -> Gang:
        """Let time pass until a job has had its run time, and finish it."""
        while self._ends and self._ends[0][0] > self.now:
            self.run(min(1, self._ends[0][0] - self.now))
        return self.finish_next()

    def fill(self) -> None:
        """Occupy every GPU with gangs that are already bound, each part of the way through."""
        for gang, placements in layout.fill(self._workload):
            began = self.now - gang.run_time * self._workload.chance.random()
            job = self._add_job(gang, began, running=True)
            for at, placement in enumerate(placements):
                pod = objects.pod(gang.name, f"{gang.name}-{at}", job.spec, began)
                if self._claims:
                    pod = self._claims.with_claim(pod)
                    self._claims.allocate(pod, placement)
                slices = objects.assignment(gang, placement) if self._workload.scenario.vgpu else {}
                node = bodies.node_name(placement.node)
                self._start(job, objects.started(pod, node, slices, began), began)
        self.usage.limits.in_force = True

    def submit(self, gang: Gang, age: float = 0) -> None:
        job = self._add_job(gang, self.now - age, running=False)
        if self._pods_first:
            self._create_pods(job)

    def finish_next(self) -> Gang:
        """The job that is nearest its end succeeds, and is then deleted."""
        while self._ends:
            ends, key = heapq.heappop(self._ends)
            if key in self._jobs and self._jobs[key].ends == ends:
                break
        else:
            raise BenchmarkError("no job is running, so none can finish")
        job = self._jobs.pop(key)
        for pod in list(job.pods.values()):
            self.usage.end(pod, job.gang)
            self._store(job, objects.succeeded(pod))
            if self._claims:
                self._claims.release(pod)
        self.run()
        self.engine.observe(POD_GROUPS, job.group, None, self.now)
        for pod in job.pods.values():
            self.engine.observe(PODS, pod, None, self.now)
        return job.gang

    def run(self, seconds: float = 0) -> None:
        """Let time pass, and step the engine whenever something has changed or fallen due."""
        end = self.now + seconds
        while True:
            self._settle()
            gone = self._terminating[0][0] if self._terminating else math.inf
            upcoming = min(gone, self._due or math.inf)
            if upcoming > end:
                self.now = end
                return
            self.now = upcoming
            while self._terminating and self._terminating[0][0] <= self.now:
                self._replace_pod(*self._terminating.popleft()[1:])

    def _settle(self) -> None:
        for _ in range(_MOST_STEPS):
            outcome = self.engine.step(self.now)
            for decision in outcome.decisions:
                if isinstance(decision, Bind):
                    self._bind(decision)
                elif isinstance(decision, Evict):
                    self._evict(decision.pod)
                elif isinstance(decision, Release):
                    raise BenchmarkError(f"{decision.pod.key} was released: {decision.reason}")
            for write in outcome.writes:
                if self._claims:
                    self._claims.write(write)
            admitted = [self._follow_status(key) for key in sorted(outcome.changed_groups)]
            self._due = outcome.due
            acted = outcome.decisions or outcome.writes or any(admitted)
            if not (acted or (self._due or math.inf) <= self.now):
                return
        raise BenchmarkError("the engine never comes to rest")

    def _follow_status(self, key: str) -> bool:
        """Read a group's status, as the scheduler does. Returns whether it was just admitted."""
        job = self._jobs.get(key)
        if not self.engine.admitted(key) or job is None or job.group.status.conditions:
            return False
        old, job.group = job.group, replace(job.group, status=objects.INQUEUE)
        self.engine.observe(POD_GROUPS, old, job.group, self.now)
        self._create_pods(job)
        return True

    def _add_job(self, gang: Gang, created: float, *, running: bool) -> _Job:
        spec = objects.pod_spec(gang, self._workload.scenario)
        if self._claims:
            spec.resource_claims = self._claims.prepare(gang)
        group = objects.pod_group(gang, spec, self._workload.scenario, created)
        if running:
            group.status = objects.RUNNING
        job = self._jobs[group.key] = _Job(gang, spec, group)
        self.engine.observe(POD_GROUPS, None, group, self.now)
        return job

    def _create_pods(self, job: _Job) -> None:
        for name in (f"{job.gang.name}-{at}" for at in range(job.gang.pods)):
            if name not in job.pods:
                self._store(job, objects.pod(job.gang.name, name, job.spec, self.now))
                if self._claims:
                    self._store(job, self._claims.with_claim(job.pods[name]))

    def _store(self, job: _Job, pod: Pod) -> None:
        old, job.pods[pod.metadata.name] = job.pods.get(pod.metadata.name), pod
        self.engine.observe(PODS, old, pod, self.now)

    def _bind(self, bind: Bind) -> None:
        self.binds += 1
        pod = objects.started(bind.pod, bind.node, bind.annotations, self.now)
        self._start(self._jobs[pod.group_key or ""], pod, self.now)

    def _start(self, job: _Job, pod: Pod, began: float) -> None:
        self.usage.start(pod, job.gang)
        self._store(job, pod)
        job.running += 1
        if job.running == job.gang.pods:
            self.started[job.gang.name] = began
            job.ends = began + job.gang.run_time
            heapq.heappush(self._ends, (job.ends, job.group.key))

    def _evict(self, victim: Pod) -> None:
        job, gone = self._jobs[victim.group_key or ""], self.now + _TERMINATE_FOR
        self.evictions += 1
        job.running, job.ends = job.running - 1, None
        pod = objects.terminating(job.pods[victim.metadata.name], gone)
        self._store(job, pod)
        self._terminating.append((gone, job, pod))

    def _replace_pod(self, job: _Job, pod: Pod) -> None:
        self.usage.end(pod, job.gang)
        self.engine.observe(PODS, job.pods.pop(pod.metadata.name), None, self.now)
        self._store(job, objects.pod(job.gang.name, pod.metadata.name, job.spec, self.now))
