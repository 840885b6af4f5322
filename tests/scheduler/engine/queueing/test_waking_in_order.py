"""What comes free goes to the best group, whether or not that has had an attempt already."""

import pytest

from pyroclast.api.core import RESOURCE_QUOTAS
from tests.scheduler.engine.queueing.scenes import edit_group, plain, running, submit_pods, waits
from tests.scheduler.plugins.placement import parts
from tests.scheduler.world import World


def a_pod_ends(world):
    other = parts.resident(world, "other", "node-0", cpu=1)
    return {"cpu": 1}, lambda: world.end(other)


def a_node_grows(world):
    return {"cpu": 2}, lambda: world.node(cpu=2)


def a_volume_is_bound(world):
    parts.volume(world, "disk")
    pod = {"cpu": 1, "volumes": parts.mounts("data")}
    return pod, lambda: parts.claim(world, "data", bound_to="disk")


def a_guarantee_is_lowered(world):
    world.node(cpu=2)
    world.queue("idle", guarantee={"resource": {"cpu": 2}})
    return {"cpu": 1}, lambda: world.queue("idle", guarantee={"resource": {"cpu": 1}})


@pytest.mark.parametrize(
    "arrange", [a_pod_ends, a_node_grows, a_volume_is_bound, a_guarantee_is_lowered]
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


def test_the_older_group_gets_the_quota():
    world = plain()
    world.node()
    world.queue("default", capability={"cpu": 2})
    running(world, "old", "node-0", minResources={"cpu": 2})
    submit_pods(world, "older", {"cpu": 1})
    waits(world, "older")
    submit_pods(world, "newcomer", {"cpu": 1})
    edit_group(world, "old", min_resources={})
    assert world.run().running() == {"old": 1, "older": 1}


@pytest.mark.parametrize(
    ("jobs", "first"),
    [
        ([("a", 4, 0), ("b", 3, 5), ("b", 3, 0), ("a", 1, 0)], {"j0", "j1"}),
        (
            [
                ("a", 4, 0),
                ("b", 2, 0),
                ("a", 3, 0),
                ("b", 1, 0),
                ("b", 2, 0),
                ("b", 1, 5),
                ("a", 1, 0),
            ],
            {"j0", "j5"},
        ),
    ],
    ids=["a share is at stake", "a priority is at stake"],
)
def test_in_a_burst_each_queues_first_job_starts(jobs, first):
    world = World()
    world.node(cpu=8)
    for name in "ab":
        world.queue(name)
    world.run()
    for index, (queue, cpu, priority) in enumerate(jobs):
        world.job(f"j{index}", cpu=cpu, queue=queue, priority=priority)
    assert world.run().running().keys() >= first
