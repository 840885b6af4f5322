"""What the engine is given before any work: its configuration, queues, nodes and racks."""

from collections.abc import Iterator
from typing import Any

import yaml

from benchmarks.busy import bodies, layout, limits
from benchmarks.busy.objects import priority_class
from benchmarks.busy.workload import PRIORITIES, Scenario, Workload
from pyroclast.api import names
from pyroclast.api.core import NODES, PRIORITY_CLASSES
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.api.queue import QUEUES
from scheduler.config.parsing import default_text


def configuration(scenario: Scenario) -> str:
    top = yaml.safe_load(default_text())
    top["actions"] += ", preempt, reclaim" if scenario.eviction else ""
    return yaml.safe_dump(top)


def objects(workload: Workload) -> Iterator[tuple[Resource[Any], Object]]:
    for resource, body in _bodies(workload):
        made = parse(body, resource.model)
        made.metadata.uid = made.key
        yield resource, made


def _bodies(workload: Workload) -> Iterator[tuple[Resource[Any], Json]]:
    for value in PRIORITIES:
        yield PRIORITY_CLASSES, {"metadata": {"name": priority_class(value)}, "value": value}
    policies: dict[str, dict[str, str]] = {n: {} for n in (names.DEFAULT_QUEUE, *workload.queues)}
    if workload.scenario.limits:
        policies = dict.fromkeys(policies, limits.OF_A_QUEUE) | {
            names.ROOT_QUEUE: limits.OF_THE_ROOT
        }
    for name, annotations in policies.items():
        metadata = {"name": name, "annotations": annotations}
        yield QUEUES, {"metadata": metadata, "status": {"state": "Open"}}
    for at in range(workload.nodes):
        yield NODES, bodies.node(at, workload.scenario)
    for at, rack in enumerate(layout.racks(workload.nodes) if workload.scenario.topology else ()):
        selectors = ({"exactMatch": {"name": bodies.node_name(node)}} for node in rack)
        spec = {"tier": 1, "members": [{"type": "Node", "selector": each} for each in selectors]}
        yield HYPER_NODES, {"metadata": {"name": f"rack-{at}"}, "spec": spec}
