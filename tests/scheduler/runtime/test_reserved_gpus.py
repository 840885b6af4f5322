"""The GPUs that are idle because they are reserved."""

import pytest

from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.actions.consolidate.services import WHOLE_GPU, ServiceWorld
from tests.scheduler.runtime.test_metrics import GPU, series
from tests.scheduler.world import World, conf


def idle(world):
    found = series(world, "pyroclast_reserved_idle_gpus", "purpose")
    assert len(found) == 5
    return {purpose: gpus for (purpose,), gpus in found.items() if gpus}


@pytest.mark.parametrize(
    ("node", "running", "whole", "expected"),
    [
        ({"cards": 4}, vgpu(8192), vgpu(), 3.5),
        ({"cards": 4, "protocol": "hami"}, {GPU: 1, f"{GPU}mem": 4096}, {GPU: 1}, 3.75),
        ({"resources": {GPU: 4}}, {GPU: 1}, {GPU: 1}, 3),
    ],
    ids=["volcano", "hami", "plain"],
)
def test_only_what_is_free_and_reserved_counts(node, running, whole, expected):
    world = World(conf(claimAfter="30s"))
    world.node(**node)
    world.job("running", limits=running)
    world.run().job("gang", 4, limits=whole)
    assert idle(world.run(1)) == {}
    assert idle(world.run(40)) == {"seniority": expected}
    world.finish("running")
    assert idle(world.run(1)) == {}


def test_terminating_victims_and_a_pod_bound_over_the_reservation_are_not_idle():
    world = World(conf(actions="preempt"))
    world.terminate_for = 60
    world.node(resources={GPU: 8})
    world.job("low", limits={GPU: 3})
    world.run().job("high", limits={GPU: 8}, priority=5)
    assert idle(world.run(1)) == {"eviction": 5}
    world.pod("foreign", limits={GPU: 2}, nodeName="node-0")
    assert idle(world) == {"eviction": 3}


def test_a_moved_pods_new_place_counts():
    world = ServiceWorld()
    world.replace_after = world.terminate_for = 20
    world.node(cards=2)
    world.service("web", ("node-0", 0), ("node-0", 1), limits=vgpu(4096))
    world.job("train", limits=WHOLE_GPU)
    assert idle(world.until_a_move()) == {"eviction": 0.75, "move": 0.25}
    assert idle(world.run(30)) == {}
