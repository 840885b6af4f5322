"""What the sharding ConfigMap says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from controllers.sharding.policies import POLICIES, AllocationRate, Count, NodeLimit, Policy, Warmup
from pyroclast.api import names
from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.meta import Json, Model, parse
from pyroclast.api.nodeshard import AGENT_SCHEDULER_NAME, SHARDING_CONFIG_KEY
from pyroclast.spelling import did_you_mean

_M = TypeVar("_M", bound=Model)
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")
_SHORTEST_PERIOD = 1.0


class SettingsError(ValueError):
    """A configuration that is refused whole, so that a typo moves no node."""


@dataclass(frozen=True)
class Shard:
    name: str
    policies: tuple[tuple[Policy, int], ...]
    """Each with its weight."""


@dataclass(frozen=True)
class Settings:
    shards: tuple[Shard, ...]
    """In the order in which they take nodes."""
    period: float = 60
    follows_events: bool = True
    ignored: tuple[str, ...] = ()
    """A sentence about each key that means nothing. Volcano accepts those."""


DEFAULTS = Settings(
    (
        Shard(names.SCHEDULER_NAME, ((AllocationRate(0, 0.6), 1), (NodeLimit(2, 100), 1))),
        Shard(AGENT_SCHEDULER_NAME, ((AllocationRate(0.7, 1), 1), (NodeLimit(2, 100), 1))),
    )
)
"""Volcano's, for a cluster with no configuration."""


class _File(Model):
    scheduler_configs: list[Json] = []
    shard_sync_period: str = ""
    enable_node_event_trigger: bool = True


class _Entry(Model):
    name: str = ""
    type: str = ""
    policies: list[Json] = []
    # The older way to say the same.
    arguments: Json = {}
    cpu_utilization_min: float = 0
    cpu_utilization_max: float = 0
    prefer_warmup_nodes: bool = False
    min_nodes: int = 0
    max_nodes: int = 0


class _Use(Model):
    name: str = ""
    weight: Count = 0
    arguments: Json = {}


def read_settings(data: Mapping[str, str]) -> Settings | None:
    """From a ConfigMap's data. None if the text is empty, as Volcano's chart installs it."""
    if SHARDING_CONFIG_KEY not in data:
        raise SettingsError(f"the ConfigMap has no key {SHARDING_CONFIG_KEY}")
    try:
        documents = read_documents(data[SHARDING_CONFIG_KEY])
    except DocumentError as error:
        raise SettingsError(str(error)) from None
    return _Reader().settings(documents[0]) if documents else None


class _Reader:
    def __init__(self) -> None:
        self._ignored: list[str] = []

    def settings(self, document: Json) -> Settings:
        file = self._read(document, _File, SHARDING_CONFIG_KEY)
        if not file.scheduler_configs:
            raise SettingsError("schedulerConfigs: it needs at least one entry")
        shards: dict[str, Shard] = {}
        for index, given in enumerate(file.scheduler_configs):
            where = f"schedulerConfigs[{index}]"
            entry = self._read(given, _Entry, where)
            if not _OBJECT_NAME.fullmatch(entry.name):
                raise SettingsError(f"{where}.name: {entry.name[:80]!r} cannot name a NodeShard")
            if entry.name in shards:
                raise SettingsError(f"{where}.name: {entry.name} is listed twice")
            shards[entry.name] = Shard(entry.name, tuple(self._policies(entry, where)))
        period = _period(file.shard_sync_period) if file.shard_sync_period else DEFAULTS.period
        follows_events = file.enable_node_event_trigger
        return Settings(tuple(shards.values()), period, follows_events, tuple(self._ignored))

    def _policies(self, entry: _Entry, where: str) -> list[tuple[Policy, int]]:
        chain = [self._policy(p, f"{where}.policies[{i}]") for i, p in enumerate(entry.policies)]
        if not chain:
            chain.append((self._older_range(entry, where), 1))
            if entry.prefer_warmup_nodes:
                chain.append((Warmup(), 1))
        if not any(isinstance(policy, NodeLimit) for policy, _ in chain):
            limits = {"minNodes": entry.min_nodes, "maxNodes": entry.max_nodes}
            chain.append((self._read(limits, NodeLimit, where), 1))
        return chain

    def _older_range(self, entry: _Entry, where: str) -> AllocationRate:
        if entry.arguments:
            return self._read(entry.arguments, AllocationRate, f"{where}.arguments")
        if not 0 <= entry.cpu_utilization_min <= entry.cpu_utilization_max <= 1:
            raise SettingsError(
                f"{where}: it needs 0 <= cpuUtilizationMin <= cpuUtilizationMax <= 1"
            )
        return AllocationRate(entry.cpu_utilization_min, entry.cpu_utilization_max)

    def _policy(self, given: Json, where: str) -> tuple[Policy, int]:
        use = self._read(given, _Use, where)
        if use.name not in POLICIES:
            choices = ", ".join(POLICIES)
            raise SettingsError(
                f"{where}.name: there is no {use.name[:80]!r}; choose from {choices}"
            )
        kind = POLICIES[use.name]
        if kind is not NodeLimit and use.arguments.keys() & {"minNodes", "maxNodes"}:
            raise SettingsError(f"{where}.arguments: only node-limit takes minNodes and maxNodes")
        return self._read(use.arguments, kind, f"{where}.arguments"), use.weight or 1

    def _read(self, given: Json, model: type[_M], where: str) -> _M:
        known = model.__struct_encode_fields__
        self._ignored += [
            f"{where}: {key[:80]} is ignored{did_you_mean(key, known)}"
            for key in given
            if key not in known
        ]
        try:
            return parse(given, model)
        except msgspec.ValidationError as error:
            problem, _, field = str(error).partition(" - at `$")
            raise SettingsError(f"{where}{field.rstrip('`')}: {problem}") from None


def _period(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except DurationError as error:
        raise SettingsError(f"shardSyncPeriod: {error}") from None
    if seconds <= 0:
        raise SettingsError("shardSyncPeriod: it must be above zero")
    return max(seconds, _SHORTEST_PERIOD)
