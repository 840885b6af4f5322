"""What comes free goes to a group that has waited, and not to one that arrives in that moment."""

import pytest

from pyroclast.api.core import RESOURCE_QUOTAS
from tests.scheduler.engine.queueing.scenes import plain, submit_pods, waits
from tests.scheduler.plugins.placement import parts


def a_pod_ends(world):
    other = parts.resident(world, "other", "node-0", cpu=1)
    return {"cpu": 1}, lambda: world.end(other)


def a_node_grows(world):
    return {"cpu": 2}, lambda: world.node(cpu=2)


def a_volume_is_bound(world):
    parts.volume(world, "disk")
    pod = {"cpu": 1, "volumes": parts.mounts("data")}
    return pod, lambda: parts.claim(world, "data", bound_to="disk")


def a_guarantee_is_lifted(world):
    world.queue("idle", guarantee={"resource": {"cpu": 1}})
    return {"cpu": 1}, lambda: world.queue("idle")


@pytest.mark.parametrize(
    "arrange", [a_pod_ends, a_node_grows, a_volume_is_bound, a_guarantee_is_lifted]
)
def test_the_older_group_gets_the_node(arrange):
    world = plain()
    world.node(cpu=1)
    pod, change = arrange(world)
    submit_pods(world, "older", pod)
    waits(world, "older")
    submit_pods(world, "newcomer", {"cpu": 1})
    change()
    assert world.run().running() == {"older": 1}


def test_the_older_group_gets_the_resource_quota():
    def allow(cpu):
        status = {"hard": {"requests.cpu": cpu}}
        world.put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})

    world = plain()
    world.node()
    allow(1)
    world.group("older", minResources={"requests.cpu": 2})
    waits(world, "older")
    world.group("newcomer", minResources={"requests.cpu": 1})
    allow(2)
    assert (world.run().admitted("older"), world.admitted("newcomer")) == (True, False)
