"""The production engine, joined to the simulated cluster as `scheduler.runtime` joins a real
one."""

import dataclasses
from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, NODES, Data
from pyroclast.api.meta import Object, Resource, object_key, parse
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue_gate import has_only_the_gate
from pyroclast.api.schedule import ScheduleError, parse_zone
from pyroclast.api.scheduler_state import CONFIGURATION, TIME_ZONE
from pyroclast.api.waits import Wait
from scheduler.config.assembly import Assembled, assemble
from scheduler.config.flags import Flags
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.devices.vgpu.settings import (
    CONFIG_KEY,
    DeviceConfigError,
    ResourceNames,
    Sharing,
    hami_config_map,
    read_device_config,
    read_hami_names,
)
from scheduler.engine.calls import Reply
from scheduler.engine.decisions import (
    Bind,
    ClearAnnotations,
    Decision,
    Evict,
    Move,
    Notice,
    Release,
    Ungate,
)
from scheduler.engine.loop import Engine
from scheduler.runtime.conditions import group_conditions
from simulator.cluster.claims import Claims
from simulator.cluster.jobs import owning_job
from simulator.cluster.world import World
from simulator.errors import InputError
from simulator.input.scenario import Scenario, engine_kinds

_NOT_CALLED = Reply(error="is not called in a simulation")
_NO_EXTENDER = "The extender is not asked in a simulation, so it refuses nothing."
_NO_LOAD = "The source in metrics is not asked in a simulation, so no node's load is known."


def build_engine(scenario: Scenario) -> Assembled:
    """Assembles twice: the first engine tells which device ConfigMap the second one needs."""
    reviewed = review(scenario.configuration)
    if refusals := reviewed.having(Effect.REFUSED):
        raise InputError(f"{scenario.configuration_source}: {refusals[0]}")
    sharing = assemble(reviewed.text).sharing
    maps = scenario.latest(CONFIG_MAPS)
    keys = (object_key(each, sharing.config_name) for each in sharing.config_namespaces)
    found = next(filter(None, map(maps.get, keys)), None)
    try:
        text = found.body.get("data", {}).get(CONFIG_KEY, "") if found else ""
        devices = read_device_config(text, _hami_names(scenario, sharing))
    except DeviceConfigError as error:
        raise InputError(f"{found}: {error}") from None
    plugins = tuple(each for each in reviewed.configuration.plugins if each.name != "extender")
    offline = dataclasses.replace(reviewed.configuration, plugins=plugins, metrics=None).text()
    pods = (parse(each.body, Pod) for each in scenario.latest(PODS).values())
    flags = Flags(queue_gates=any(map(has_only_the_gate, pods)))
    engine = assemble(
        offline, devices, scenario.scheduler_names, time_zone=_time_zone(scenario), flags=flags
    ).engine
    warnings = [problem.warning for problem in reviewed.problems]
    warnings += [_NO_LOAD] * bool(reviewed.configuration.metrics)
    warnings += [_NO_EXTENDER] * (plugins != reviewed.configuration.plugins)
    return Assembled(engine, warnings, sharing)


def _time_zone(scenario: Scenario) -> tzinfo:
    """That of a snapshot's scheduler, and otherwise UTC. This machine's own plays no part."""
    try:
        return parse_zone(CONFIGURATION.read(scenario.records).get(TIME_ZONE) or None)
    except ScheduleError as error:
        raise InputError(
            f"the snapshot's records.{CONFIGURATION.key}.{TIME_ZONE}: {error}"
        ) from None


def _hami_names(scenario: Scenario, sharing: Sharing) -> ResourceNames | None:
    maps = scenario.latest(CONFIG_MAPS)
    typed = (parse(each.body, Data) for each in maps.values())
    if (found := hami_config_map(typed, sharing.hami_namespaces)) is None:
        return None
    try:
        return read_hami_names(found)
    except DeviceConfigError as error:
        raise InputError(f"{maps[found.key]}: {error}") from None


def connect(engine: Engine, world: World) -> None:
    """Subscribe the engine to the cluster. Call it first: other listeners read the engine's
    state."""
    for kind in engine_kinds():
        world.subscribe(kind, partial(_observe, engine, world, kind))


def _observe(
    engine: Engine, world: World, kind: Resource[Any], old: Object | None, new: Object | None
) -> None:
    engine.observe(kind, old, new, world.now)


class Observer(Protocol):
    """Is told what the scheduler did that the cluster's objects do not show."""

    def evicted(self, pod: Pod) -> None: ...

    def waits(self, key: str, wait: Wait | None) -> None:
        """The PodGroup with that key has a new pending reason, or none."""


class Scheduler:
    def __init__(
        self, engine: Engine, world: World, observer: Observer, delete: Callable[[Pod], None]
    ) -> None:
        self.warnings: dict[str, None] = {}
        self._engine = engine
        self._world = world
        self._observer = observer
        self._delete = delete
        self._claims = Claims(world)

    def step(self) -> float | None:
        """Returns when the engine next wants a step."""
        outcome = self._engine.step(self._world.now)
        while self._engine.paused:
            outcome = self._engine.step(self._world.now)
        for write in outcome.writes:
            self._claims.write(write)
        for decision in outcome.decisions:
            self._carry_out(decision)
        for call in outcome.calls:
            self._engine.replied(call, _NOT_CALLED, self._world.now)
        for key in sorted(outcome.changed_groups):
            self._report(key)
        acted = outcome.decisions or outcome.writes or outcome.calls
        return self._world.now if acted else outcome.due

    def _carry_out(self, decision: Decision) -> None:
        world = self._world
        if isinstance(decision, Notice):
            about = f"{decision.resource.kind} {decision.about.key}"
            self.warnings[f"{about}: {decision.message}"] = None
        elif pod := world.current(PODS, decision.pod):
            match decision:
                case Bind():
                    self._bind(pod, decision)
                case ClearAnnotations():
                    world.annotate(PODS, pod, decision.annotations)
                case Ungate():
                    world.put(PODS, replace(pod, spec=replace(pod.spec, scheduling_gates=[])))
                case Release() if owning_job(pod):
                    world.annotate(PODS, pod, {names.RELEASED: decision.reason})
                case Release():
                    self._delete(pod)
                case Move() if owning_job(pod):
                    self._observer.evicted(pod)
                    world.annotate(PODS, pod, {names.RELEASED: decision.action})
                case Evict():
                    self._observer.evicted(pod)
                    self._delete(pod)

    def _bind(self, pod: Pod, bind: Bind) -> None:
        world = self._world
        if pod.terminating:
            self._engine.bind_failed(pod.metadata.uid, "the pod is being deleted", world.now)
            return
        for patch in bind.first:
            # Node and pod patches are skipped. The device plugin would release the node lock at
            # once, and only HAMi's monitor reads the pod label.
            if patch.resource not in (NODES, PODS):
                world.patch(patch.resource, patch.target, patch.body)
        metadata = replace(pod.metadata, annotations=pod.metadata.annotations | bind.annotations)
        spec = replace(pod.spec, node_name=bind.node, scheduling_gates=[])
        world.put(PODS, replace(pod, metadata=metadata, spec=spec))

    def _report(self, key: str) -> None:
        status, group = self._engine.status(key), self._world.all(POD_GROUPS).get(key)
        self._observer.waits(key, status.wait if status else None)
        if status and group:
            stored = group.status.conditions
            if (wanted := group_conditions(stored, status, self._world.now)) != stored:
                updated = replace(group.status, conditions=wanted)
                self._world.put(POD_GROUPS, replace(group, status=updated))
