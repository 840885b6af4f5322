"""Short ways to simulate objects and to read the result."""

from pyroclast.api.names import SUBMIT_AFTER
from sandbox.nodes.builder import node
from simulator.input import traces
from simulator.input.reading import add_objects
from simulator.input.scenario import Scenario
from simulator.run import simulate
from tests.e2e.harness import builders
from tests.scheduler.world import conf

EVICTING = conf(actions="preempt, reclaim")
FOUR_CPUS = node("node-0", cpu=4)


def job(name, replicas=1, *, after="0s", spec=None, **template):
    task = builders.task(replicas=replicas, **template)
    return builders.job(name, task, annotations={SUBMIT_AFTER: after}, **spec or {})


def later(body, after):
    body["metadata"].setdefault("annotations", {})[SUBMIT_AFTER] = after
    return body


def thing(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def queue(name, **spec):
    return thing("scheduling.volcano.sh/v1beta1", "Queue", name, spec=spec)


def priority(name, value):
    return thing("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def scenario(*bodies, **settings):
    made = Scenario(**settings)
    add_objects(made, bodies, "test.yaml")
    return made


def traced(*tables, bodies=()):
    made = scenario(*bodies)
    for table in tables:
        traces.add_trace(made, table.encode(), "test.csv")
    traces.add_implied(made)
    return made


def run(*bodies, **settings):
    return simulate(scenario(*bodies, **settings))


def work(result, name):
    (found,) = [each for each in result.jobs if each.name == name]
    return found


def runs(result):
    return {each.name: each.runs for each in result.jobs}
