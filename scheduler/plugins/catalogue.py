"""The available plugins: the built-in ones, and those that packages add by an entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pyroclast.api.meta import Resource
from pyroclast.spelling import did_you_mean
from scheduler.engine.protocols import Plugin

ENTRY_POINT_GROUP = "pyroclast.scheduler.plugins"

_BUILT_IN = {
    "binpack": "binpack:Binpack",
    "capacity": "capacity:Capacity",
    "cdp": "cdp:CooldownProtection",
    "conformance": "conformance:Conformance",
    "deviceshare": "deviceshare:DeviceShare",
    "drf": "drf:DominantResourceFairness",
    "extender": "extender:Extender",
    "fairshare": "fairshare:FairShare",
    "gang": "gang:Gang",
    "network-topology-aware": "network_topology:NetworkTopologyAware",
    "nodegroup": "nodegroup:NodeGroups",
    "nodeorder": "nodeorder:NodeOrder",
    "numa-aware": "numa_aware:NumaAware",
    "overcommit": "overcommit:Overcommit",
    "pdb": "pdb:DisruptionBudgets",
    "predicates": "predicates:Predicates",
    "priority": "priority:Priority",
    "proportion": "proportion:Proportion",
    "rescheduling": "rescheduling:Rescheduling",
    "resource-strategy-fit": "resource_strategy_fit:ResourceStrategyFit",
    "resourcequota": "resourcequota:NamespaceQuota",
    "sla": "sla:ServiceLevel",
    "task-topology": "task_topology:TaskTopology",
    "tdm": "tdm:TimeDivision",
    "usage": "usage:Usage",
}

ALWAYS_ON: dict[str, dict[str, bool]] = {
    "cdp": {},
    "conformance": {},
    "deviceshare": {},
    "network-topology-aware": {"NodeOrder": False},
    "pdb": {},
}
"""Enabled, with these switches, even when not configured. Each acts only if a workload asks."""


class LoadError(Exception):
    """A plugin that is not installed, or cannot be used."""


@cache
def available() -> dict[str, EntryPoint]:
    """As in Volcano, a package may replace a built-in plugin, unless that is always on."""
    external = entry_points(group=ENTRY_POINT_GROUP)
    return {
        name: EntryPoint(name, f"scheduler.plugins.{target}", ENTRY_POINT_GROUP)
        for name, target in _BUILT_IN.items()
    } | {point.name: point for point in external if point.name not in ALWAYS_ON}


def load(name: str) -> type[Plugin]:
    if name not in available():
        hint = did_you_mean(name, available())
        raise LoadError(f"there is no plugin {name}{hint}")
    try:
        found = available()[name].load()
    except Exception as error:
        raise LoadError(f"plugin {name} cannot be loaded: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Plugin)):
        raise LoadError(f"plugin {name} is not a subclass of scheduler.engine.protocols.Plugin")
    return found


def watched() -> list[Resource[Any]]:
    """The kinds that any plugin reads. All are watched, so that a reload needs no new watch."""
    kinds: dict[Resource[Any], None] = {}
    for name in available():
        try:
            kinds.update(dict.fromkeys(load(name).watches))
        except LoadError:
            continue  # reported if a configuration names it
    return list(kinds)
