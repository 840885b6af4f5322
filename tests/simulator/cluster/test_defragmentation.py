"""The action `consolidate` in a simulation, and the dry run of `pyroclast defrag`."""

import pytest

from pyroclast.api import names
from pyroclast.api.meta import rfc3339, to_json
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.scheduler_state import DefragRequest
from sandbox.nodes.builder import node
from simulator.defrag import answer
from simulator.input.snapshot import Snapshot, redacted
from tests.e2e.harness.builders import template
from tests.scheduler.engine.actions.consolidate.services import ServiceWorld
from tests.scheduler.world import conf
from tests.simulator.runs import FOUR_CPUS, job, later, run, thing, work

PODS = template(cpu=1, schedulerName=names.SCHEDULER_NAME, restartPolicy="Always")
ON_NODE_1 = {"kubernetes.io/hostname": "node-1"}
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


def dry_run(world, name):
    objects = [
        redacted(kind, to_json(o)) for kind, each in world.objects.items() for o in each.values()
    ]
    snapshot = Snapshot(taken_at=rfc3339(world.now), records=world.records, objects=objects)
    group = world.objects[POD_GROUPS][f"default/{name}"]
    return answer(snapshot, DefragRequest(group.key, group.metadata.uid))


@pytest.mark.parametrize(("name", "moves"), [("train", 1), ("small-0", 0)])
def test_a_dry_run_sees_the_reservations_that_keep_the_backlog_waiting(name, moves):
    world = ServiceWorld(conf(claimAfter="1s"))
    world.node("node-1", cpu=5)
    world.service("web", "node-1", cpu=1)
    world.job("batch", cpu=1, nodeSelector=ON_NODE_1)
    world.run().job("train", cpu=4)
    assert world.run(60).wait("train").held
    world.node("spare", cpu=1)
    for index in range(8):
        world.job(f"small-{index}", cpu=3, nodeSelector=ON_NODE_1)
    planned, applied = dry_run(world.run(5), name), world.defrag(name)
    assert (planned.answer, planned.moves) == (applied.answer, applied.moves)
    assert len(planned.moves) == moves
