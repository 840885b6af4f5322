"""What the scheduler would answer to `pyroclast defrag --apply`, worked out on a snapshot."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from pyroclast.api.meta import Object, Resource, parse, to_json
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.scheduler_state import (
    DEFRAG_PREFIX,
    RESERVATIONS,
    DefragRequest,
    defrag_requests,
)
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.loop import Engine
from scheduler.engine.reservations.reservations import Purpose
from simulator.cluster.scheduling import build_engine
from simulator.input.reading import add_objects
from simulator.input.scenario import Scenario, engine_kinds
from simulator.input.snapshot import Snapshot

_Objects = list[tuple[Resource[Any], Object]]


def answer(snapshot: Snapshot, request: DefragRequest) -> DefragRequest:
    """The engine is the scheduler's own, but nothing carries out what it decides.

    A new engine would give the backlog what is reserved for gangs that have waited long. So those
    gangs are shown to it first and get their reservations back, and the backlog comes last.
    """
    scenario = Scenario()
    add_objects(scenario, [to_json(snapshot)], "the cluster")
    engine, now = build_engine(scenario).engine, scenario.start or 0.0
    purposes = {key: each.purpose for key, each in RESERVATIONS.read(scenario.records).items()}
    starving = {key for key, purpose in purposes.items() if purpose == Purpose.STARVATION.value}
    running, waiting = _split(scenario, purposes.keys() - starving)
    _observe(engine, running, now)
    engine.restore(scenario.records)
    for key in [key for key in waiting if key in starving]:
        _observe(engine, waiting.pop(key), now)
        _reserve_again(engine, key, now)
    for objects in waiting.values():
        _observe(engine, objects, now)
    engine.defragment(DEFRAG_PREFIX, request, now)
    while True:
        if found := defrag_requests(engine.step(now).records):
            return found[DEFRAG_PREFIX]


def _split(scenario: Scenario, restored: set[str]) -> tuple[_Objects, dict[str, _Objects]]:
    """Sets apart by PodGroup, oldest first, what waits and is not in a `restored` group."""
    objects: _Objects = []
    for kind in engine_kinds():
        parsed = [parse(each.body, kind.model) for each in scenario.latest(kind).values()]
        objects += [(kind, each) for each in sorted(parsed, key=lambda o: o.metadata.created)]
    started = {o.group_key for _, o in objects if isinstance(o, Pod) and o.spec.node_name}
    running: _Objects = []
    waiting: defaultdict[str, _Objects] = defaultdict(list)
    for kind, each in objects:
        key = None
        if isinstance(each, PodGroup) and each.key not in started:
            key = each.key
        elif isinstance(each, Pod) and not each.spec.node_name:
            key = each.group_key
        (waiting[key] if key and key not in restored else running).append((kind, each))
    return running, waiting


def _observe(engine: Engine, objects: _Objects, now: float) -> None:
    for kind, each in objects:
        engine.observe(kind, None, each, now)


def _reserve_again(engine: Engine, key: str, now: float) -> None:
    while (due := engine.step(now).due) is not None and due <= now:
        pass
    group, reservations = engine.cluster.groups[key], engine.reservations
    while group.failure and group not in reservations.by_group:
        with suppress(UnfinishedError):
            if plan := engine.parts.reserve.plan(group, group.failure.batch):
                reservations.grant(group, Purpose.STARVATION, plan)
            return
