"""Which plugins there are: ours, and those that other packages add through an entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pyroclast.api.meta import Resource
from scheduler.engine.protocols import Plugin

ENTRY_POINT_GROUP = "pyroclast.scheduler.plugins"

_OURS = {
    "binpack": "binpack:Binpack",
    "capacity": "capacity:Capacity",
    "cdp": "cdp:CooldownProtection",
    "conformance": "conformance:Conformance",
    "deviceshare": "deviceshare:DeviceShare",
    "drf": "drf:DominantResourceFairness",
    "fairshare": "fairshare:FairShare",
    "gang": "gang:Gang",
    "network-topology-aware": "network_topology:NetworkTopologyAware",
    "nodegroup": "nodegroup:NodeGroups",
    "nodeorder": "nodeorder:NodeOrder",
    "overcommit": "overcommit:Overcommit",
    "pdb": "pdb:DisruptionBudgets",
    "predicates": "predicates:Predicates",
    "priority": "priority:Priority",
    "proportion": "proportion:Proportion",
    "resource-strategy-fit": "resource_strategy_fit:ResourceStrategyFit",
    "resourcequota": "resourcequota:NamespaceQuota",
    "sla": "sla:ServiceLevel",
    "task-topology": "task_topology:TaskTopology",
}

ALWAYS_ON: dict[str, dict[str, bool]] = {
    "cdp": {},
    "conformance": {},
    "deviceshare": {},
    "network-topology-aware": {"NodeOrder": False},
    "pdb": {},
}
"""In force, with these switches, even when not listed. Each acts only where a workload asks."""

UNBUILT = {
    "extender": "where the extender would refuse them",
    "numa-aware": "on nodes whose NUMA layout refuses them",
    "rescheduling": "",
    "tdm": "on revocable nodes outside their hours",
    "usage": "on nodes above the usage thresholds",
}
"""Volcano's other plugins. For one that forbids placements, what would happen without it."""


class LoadError(Exception):
    """An installed plugin that cannot be used."""


@cache
def available() -> dict[str, EntryPoint]:
    theirs = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    return theirs | {
        name: EntryPoint(name, f"scheduler.plugins.{target}", ENTRY_POINT_GROUP)
        for name, target in _OURS.items()
    }


def load(name: str) -> type[Plugin]:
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
