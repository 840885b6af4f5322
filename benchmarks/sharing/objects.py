"""A workload as Kubernetes objects, which are the same for the simulator and the sandbox."""

import math
from collections.abc import Iterator

from benchmarks import work
from benchmarks.busy import bodies
from benchmarks.busy.objects import priority_class
from benchmarks.busy.workload import PRIORITIES, Scenario
from benchmarks.sharing.workload import Job, Workload
from pyroclast.api.meta import Json
from sandbox.nodes import keys


def nodes(workload: Workload, scenario: Scenario) -> Iterator[Json]:
    return (bodies.node(at, scenario) for at in range(workload.nodes))


def priority_classes() -> Iterator[Json]:
    return ({"metadata": {"name": priority_class(each)}, "value": each} for each in PRIORITIES)


def job(given: Job, scenario: Scenario) -> Json:
    """It has a priority only if the scenario evicts."""
    gang = given.gang
    template = bodies.template(gang, scenario)
    template["metadata"]["annotations"][keys.RUN_FOR] = f"{gang.run_time:.3f}s"
    body = work.job(gang.name, gang.pods, template)
    body["spec"]["queue"] = gang.queue
    if given.declared:
        body["spec"]["runningEstimate"] = f"{math.ceil(given.declared)}s"
    if scenario.eviction:
        body["spec"]["priorityClassName"] = priority_class(gang.priority)
    return body
