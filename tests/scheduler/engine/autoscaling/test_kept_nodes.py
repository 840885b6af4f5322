"""The nodes that an autoscaler must leave alone."""

import pytest

from pyroclast.api.autoscalers import REMOVAL_TAINTS
from scheduler.engine.autoscaling.growth import NEW_FOR
from tests.scheduler.engine.autoscaling.pool import PoolWorld, gpus


def slow_gang():
    world = PoolWorld(size=3)
    world.silent_nodes.add("node-1")
    world.job("gang", 2, **gpus(8))
    return world.run(2)


def test_a_gangs_nodes_are_kept_until_all_its_pods_run():
    world = slow_gang()
    assert world.wanted.kept_nodes == set(world.bound().values()) == {"node-0", "node-1"}
    world.silent_nodes.clear()
    assert world.run(7).wanted.kept_nodes == set()


def test_a_pod_that_never_starts_keeps_them_only_for_a_while():
    world = slow_gang()
    world.engine.parts.repair.review = lambda group: None  # or the gang would be placed anew
    assert world.run(NEW_FOR + 60).wanted.kept_nodes == set()


def test_nodes_that_came_for_min_resources_are_kept_while_the_pods_are_due():
    world = PoolWorld(size=1)
    world.job("spark", cpu=1, group={"minResources": {"cpu": 90}})
    assert world.run(150).wanted.kept_nodes >= {"node-1", "node-2"}
    assert world.run(150).wanted.kept_nodes == set()


@pytest.mark.parametrize("key", REMOVAL_TAINTS)
def test_only_a_pod_that_names_the_taint_starts_on_a_node_that_is_being_removed(key):
    world = PoolWorld(most=0)
    world.node("going", taints=[f"{key}=1:NoSchedule"])
    world.job("any", tolerations=[{"operator": "Exists"}])
    world.job("named", tolerations=[{"key": key, "operator": "Exists"}])
    assert world.run().running() == {"named": 1}
