"""A PodGroup that has completed, and whose pods have been cleaned up."""

from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.harness.builders import pod_group
from tests.scheduler.world import World


def test_a_new_scheduler_does_not_wait_for_its_pods():
    world = World()
    world.node()
    world.put(POD_GROUPS, pod_group("g", 2) | {"status": {"phase": "Completed"}})
    assert world.run(600).wait("g") is None
