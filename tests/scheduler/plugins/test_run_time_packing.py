"""GPU pods with declared run times go where they keep no node in use for longer."""

import pytest

from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World


@pytest.mark.parametrize(
    ("estimate", "node"),
    [(9000, "node-1"), (500, "node-0"), (None, "node-0")],
    ids=["long, beside the long pod", "short, on the fuller node", "undeclared, the same"],
)
def test_a_pod_goes_to_a_node_that_stays_busy_for_as_long(estimate, node):
    world = World()
    world.node("node-0", cards=8)
    world.job("short", 8, estimate=600, limits=vgpu())
    world.run().node("node-1", cards=8)
    world.job("long", estimate=10000, limits=vgpu())
    world.run().node("node-2", cards=8)
    for pod in world.pods("short")[:5]:
        world.end(pod)
    world.run().job("new", estimate=estimate, limits=vgpu())
    assert world.run().bound("new") == {"new-0": node}
