"""Reasons where a limit of a queue or a namespace is reached."""

import pytest

from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from tests.scheduler.engine.explain.scenes import actions, limited_to_two_cpus
from tests.scheduler.engine.explain.test_reasons import pod_reason
from tests.scheduler.world import World


@pytest.mark.parametrize("cpu", [2, 32], ids=["on a full node", "on an idle node"])
@pytest.mark.parametrize("pods", [1, 2])
def test_a_node_groups_limit_is_the_queues_and_calls_no_autoscaler(cpu, pods):
    world = limited_to_two_cpus(cpu)
    world.job("first", cpu=2)
    world.run().job("j", pods, cpu=1)

    assert world.run().wait("j").summary == (
        "In node group x, queue default is limited to 2 CPUs; "
        f"2 are taken, and it needs {pods} there."
    )
    assert pod_reason(world, "j") == "QueueLimit"


@pytest.mark.parametrize(("pods", "cpu"), [(1, 3), (3, 1)])
def test_a_node_groups_limit_that_is_too_small_is_not_waited_for(pods, cpu):
    world = limited_to_two_cpus(32)
    world.job("j", pods, cpu=cpu)
    assert pod_reason(world.run(), "j") == "ExceedsQueueCapability"
    assert world.wait("j").advice == "raise the limit of queue default in node group x to 3 CPUs."


def test_200_pods_take_turns_under_a_limit_of_8():
    world = World()
    world.nodes(2)
    world.queue("default", capability={"pods": 8})
    job = world.job("sweep", 200, minimum=1, cpu="100m", runs_for=10)

    assert world.run(1).running() == {"sweep": 8}
    wait = world.wait("sweep")
    assert (wait.cause, actions(wait)[0]) == (Cause.QUEUE_LIMIT, Action.WAIT_IN_QUEUE)
    assert wait.summary == (
        "It has 8 pods running, and 192 more wait. "
        "Queue default is limited to 8 pods; 8 are taken, and it needs 1 more."
    )
    world.run(250)
    assert job.finished


def test_it_is_no_use_waiting_for_work_within_another_queues_guarantee():
    world = World()
    world.node(cpu=4)
    world.queue("org", capability={"cpu": 3})
    world.queue("owner", parent="org", guarantee={"resource": {"cpu": 3}})
    world.queue("guest", parent="org")
    world.job("running", cpu=3, queue="owner")
    world.run().job("j", cpu=1, queue="guest")
    assert world.run().wait("j").advice == "raise the limit of queue org to 4 CPUs."


def test_a_resource_quota_that_is_held_by_a_job_which_cannot_start():
    world = World()
    world.node(cpu=2)
    world.job("huge", cpu=4)
    status = {"hard": {"requests.cpu": 4}, "used": {"requests.cpu": 4}}
    world.run(15).put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})
    world.job("j", cpu=1)
    assert world.run().wait("j").advice == (
        "have Job huge corrected or deleted, or raise ResourceQuota budget to 5 CPUs."
    )
