"""The action `consolidate` in a simulation."""

import pytest

from pyroclast.api import names
from sandbox.nodes.builder import node
from tests.e2e.harness.builders import template
from tests.scheduler.world import conf
from tests.simulator.runs import FOUR_CPUS, job, later, run, thing, work

PODS = template(cpu=1, schedulerName=names.SCHEDULER_NAME, restartPolicy="Always")
SERVICE = thing("apps/v1", "Deployment", "small", spec={"replicas": 1, "template": PODS})
BATCH = job(
    "small",
    cpu=1,
    run_for="10h",
    annotations={names.MOVABLE: "true"},
    spec={"policies": [{"event": "PodEvicted", "action": "AbortJob"}]},
)


@pytest.mark.parametrize("small", [SERVICE, BATCH], ids=["service", "batch"])
@pytest.mark.parametrize(("actions", "started", "moves"), [("", None, 0), ("consolidate", 90, 1)])
def test_a_small_pod_is_moved_out_of_a_large_jobs_way(small, actions, started, moves):
    spare, train = later(node("spare", cpu=2), "10s"), job("train", cpu=4, after="1m", run_for="1h")
    result = run(FOUR_CPUS, small, spare, train, configuration=conf(actions=actions), until=600)
    assert work(result, "train").started == started
    assert work(result, "small").evictions == moves
    assert work(result, "small").fate == "running"
