"""One simulation: load a scenario, jump from each event to the next, and sum up."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from controllers.queue.plan import BUILT_IN
from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, parse
from pyroclast.api.queue import QUEUES
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.gpus.claimed_cards import models_in
from pyroclast.gpus.shares import models_of, whole_gpus
from scheduler.config.queue_warnings import queue_warnings
from simulator.cluster.arrays import Arrays
from simulator.cluster.groups import Groups
from simulator.cluster.intake import Intake
from simulator.cluster.jobs import Jobs
from simulator.cluster.kubelets import Kubelets
from simulator.cluster.scheduling import Scheduler, build_engine, connect
from simulator.cluster.storage import Storage
from simulator.cluster.world import World
from simulator.errors import InputError, RefusedError
from simulator.input.scenario import SERVICE_KINDS, WORK_KINDS, Document, Scenario, known_kinds
from simulator.report.gauges import Gauges, mean, summarise
from simulator.report.recorder import Recorder
from simulator.report.results import Result, Work
from simulator.report.usage import Usage

_EPOCH = 946_684_800.0
"""The start time when the input gives none: 2000-01-01."""
_IDLE_LIMIT = 86_400.0
"""Once nothing is left to arrive or end, how long to keep running for the engine's own timers."""
_STEPS_AT_ONE_TIME = 1_000_000


class Progress(NamedTuple):
    clock: float
    over: int
    running: int
    waiting: int
    to_come: int


def simulate(scenario: Scenario, progress: Callable[[Progress], None] | None = None) -> Result:
    """The same scenario always gives the same result. Raises `InputError`."""
    return _Run(scenario).run(progress)


class _Run:
    def __init__(self, scenario: Scenario) -> None:
        assembled = build_engine(scenario)
        self._scenario = scenario
        self._engine = engine = assembled.engine
        self._notes = [*scenario.notes, *assembled.warnings]
        self._world = world = World(scenario.start or _latest_creation(scenario) or _EPOCH)
        connect(engine, world)
        self._usage = Usage(world, scenario.scheduler_names)
        self._recorder = Recorder(world, engine.cluster, self._usage)
        self._gauges = Gauges(world, engine.cluster)
        self._intake = Intake(world, scenario.scheduler_names)
        self._kubelets = Kubelets(world, engine.cluster.cards.dialects, scenario.run_time)
        self._groups = Groups(world, self._intake, scenario.scheduler_names)
        self._arrays = Arrays(world, self._intake)
        self._jobs = Jobs(world, self._intake, self._kubelets, self._arrays)
        self._storage = Storage(world)
        self._scheduler = Scheduler(engine, world, self._recorder, self._kubelets.delete)
        self._to_come = 0

    def run(self, progress: Callable[[Progress], None] | None) -> Result:
        self._load()
        world, states, until = self._world, self._recorder.states, self._scenario.until
        while True:
            due = self._settle(progress)
            self._gauges.read(states)
            event = world.next_time()
            if event is None and (
                due is None
                or not states["waiting"]
                or due > self._recorder.last_change + _IDLE_LIMIT
            ):
                return self._result(self._recorder.last_change - world.start, cut_short=False)
            upcoming = min(at for at in (due, event) if at is not None)
            if until is not None and upcoming > world.start + until:
                world.now = world.start + until
                return self._result(until, cut_short=True)
            world.now = upcoming

    def _settle(self, progress: Callable[[Progress], None] | None) -> float | None:
        """Run every component until none has work at this instant.

        Returns when the engine next wants a step.
        """
        world, states = self._world, self._recorder.states
        for _ in range(_STEPS_AT_ONE_TIME):
            world.catch_up()
            due = self._scheduler.step()
            if progress:
                counts = states["over"], states["running"], states["waiting"]
                progress(Progress(world.now - world.start, *counts, self._to_come))
            if due is None or due > world.now:
                event = world.next_time()
                if event is None or event > world.now:
                    return due
        raise RuntimeError(f"the cluster does not come to rest at {world.now - world.start:g} s")

    def _load(self) -> None:
        world, order = self._world, {kind: at for at, kind in enumerate(known_kinds().values())}
        order[JOBS] = -1  # Jobs load first, so their PodGroups and pods are seen to be theirs
        stored = [each for each in self._scenario.documents if each.stored]
        objects = [(each.resource, parse(each.body, each.resource.model)) for each in stored]
        objects.sort(key=lambda pair: (order[pair[0]], pair[1].metadata.created))
        for resource, each in objects:
            world.put(resource, each)
        for name, spec in BUILT_IN.items():
            if name not in world.all(QUEUES):
                world.create(
                    QUEUES, parse({"metadata": {"name": name}, "spec": spec}, QUEUES.model)
                )
        self._engine.restore(self._scenario.records)
        arrivals: defaultdict[float, list[Document]] = defaultdict(list)
        for document in self._scenario.documents:
            if not document.stored:
                arrivals[document.at].append(document)
                self._to_come += document.resource in WORK_KINDS
        for at, documents in arrivals.items():
            world.at(world.start + at, self._arrive, documents)

    def _arrive(self, documents: list[Document]) -> None:
        self._set_up([each for each in documents if each.resource not in WORK_KINDS])
        for document in (each for each in documents if each.resource in WORK_KINDS):
            self._to_come -= 1
            if document.label:
                self._recorder.labels[document.key] = document.label
            try:
                if document.resource in SERVICE_KINDS:
                    self._groups.start_service(document)
                else:
                    self._intake.apply(document)
            except RefusedError as error:
                self._recorder.refuse(document, str(error))

    def _set_up(self, documents: list[Document]) -> None:
        """A refused queue is tried again after the others, one of which may be its parent."""
        while documents:
            refusals = []
            for document in documents:
                try:
                    self._intake.apply(document)
                except RefusedError as error:
                    refusals.append((document, error))
            if len(refusals) == len(documents):
                raise InputError(f"{refusals[0][0]}: {refusals[0][1]}")
            documents = [document for document, _ in refusals]

    def _result(self, end: float, *, cut_short: bool) -> Result:
        end, cluster = round(end, 3), self._engine.cluster
        jobs, timeline = self._recorder.finish(end, cut_short=cut_short), self._gauges.timeline(end)
        by_queue: defaultdict[str, list[Work]] = defaultdict(list)
        for work in jobs:
            by_queue[work.queue].append(work)
        claimed = self._gauges.claimed.number()
        return Result(
            name=self._scenario.name,
            nodes=int(cluster.nodes.present.sum()),
            cards=round(sum(map(whole_gpus, self._world.all(NODES).values()))) + claimed,
            duration=end,
            cut_short=cut_short,
            summary=summarise(jobs),
            queues={name: summarise(by_queue[name]) for name in sorted(by_queue)},
            use={name: mean(shares) for name, shares in timeline.use.items()},
            fragmentation=mean(timeline.fragmentation),
            fragmented=self._gauges.scarce(),
            timeline=timeline,
            jobs=jobs,
            usage=self._usage.rows(end),
            notes=[
                *self._notes,
                *self._scheduler.warnings,
                *self._ignored(),
                *self._untimed(),
                *self._arrays.notes(),
            ],
        )

    def _ignored(self) -> list[str]:
        nodes, slices = self._world.all(NODES).values(), self._world.all(RESOURCE_SLICES).values()
        models = functools.cache(lambda: models_of(nodes) | models_in(slices))
        return [
            f"Queue {name}: {warning}"
            for name, queue in self._world.all(QUEUES).items()
            for warning in queue_warnings(queue, self._engine, models)
        ]

    def _untimed(self) -> list[str]:
        count = len(self._kubelets.untimed)
        if not count or self._scenario.run_time is not None:
            return []
        return [
            f"{count} pod(s) declare no run time, so they never end. Give --run-time to assume"
            " one, or set runningEstimate on their Jobs."
        ]


def _latest_creation(scenario: Scenario) -> float:
    stored = (each for each in scenario.documents if each.stored)
    return max((parse(each.body, Object).metadata.created for each in stored), default=0.0)
