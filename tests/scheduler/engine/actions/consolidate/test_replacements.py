"""A pod moves only if its controller will replace it, and the replacement can use its place."""

import pytest
from msgspec.structs import replace

from pyroclast.api.pod import PODS, Condition
from pyroclast.api.scheduler_state import DefragRequest
from tests.scheduler.engine.actions.consolidate.services import (
    SOON,
    ServiceWorld,
    two_half_full_nodes,
)
from tests.scheduler.world import conf

HOST = "kubernetes.io/hostname"


def apart_from(app):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def listening(port):
    resources = {"requests": {"cpu": "1"}}
    ports = [{"containerPort": port, "hostPort": port}]
    return {"containers": [{"name": "main", "image": "i", "resources": resources, "ports": ports}]}


def set_ready(world, name, ready):
    pod = world.get(name)
    status = replace(pod.status, conditions=[Condition("Ready", str(ready))])
    world.put(PODS, replace(pod, status=status))


def with_a_spare_node(*places, **service):
    """Only `spare` has room for `web`, and it is too small for a job that needs 4 CPUs."""
    world = ServiceWorld()
    world.terminate_for, world.replace_after = 10, 10
    world.nodes(len(set(places)), cpu=4)
    world.node("spare", cpu=3)
    world.service("web", *places, cpu=1, **service)
    return world


@pytest.mark.parametrize("restart", [False, True])
def test_two_plans_do_not_promise_one_node_to_pods_that_repel_each_other(restart):
    world = with_a_spare_node("node-0", "node-1", affinity=apart_from("web"))
    world.replace_after = 100
    world.job("first", cpu=4)
    world.job("second", cpu=4, memory="1Mi")
    if restart:
        world.until_a_move().run(15).restart()
    assert len(world.run(600).places("web")) == 2
    assert len(world.moved()) == 1


def test_a_controllers_next_pod_moves_once_the_last_one_is_replaced():
    world = with_a_spare_node("node-0", "node-1")
    world.job("first", cpu=4)
    world.job("second", cpu=4, memory="1Mi")
    assert len(world.until_a_move().run(5).moved()) == 1
    assert world.run(2 * SOON).places("web") == ["spare", "spare"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("service", "rival"),
    [
        ({"affinity": apart_from("batch")}, {"cpu": 1, "labels": {"app": "batch"}}),
        (listening(80), listening(80)),
    ],
    ids=["anti-affinity", "host port"],
)
def test_a_pod_that_would_rule_the_new_place_out_keeps_off_it(service, rival, restart):
    world = with_a_spare_node("node-0", kind="StatefulSet", **service)
    world.job("train", cpu=4)
    world.until_a_move()
    if restart:
        world.restart()
    world.job("rival", **rival)
    assert world.run(SOON).running() == {"web": 1, "train": 1}


def test_a_place_that_is_given_up_rules_nobody_out():
    world = with_a_spare_node("node-0", **listening(80))
    world.replace_after = None
    world.job("train", cpu=4)
    world.until_a_move().job("rival", **listening(80))
    assert world.run(400).places("rival") == ["spare"]


def test_a_stateful_sets_pod_stays_while_an_earlier_one_is_not_ready():
    world = with_a_spare_node("node-0")
    world.service("db", "spare", "node-0", kind="StatefulSet", cpu=1)
    set_ready(world, "db-0", False)
    world.job("train", cpu=4)
    assert "would not be replaced until" in world.run(SOON).defrag("train").answer
    set_ready(world, "db-0", True)
    assert world.run(700).moved() == ["db-1", "web-0"]


def test_a_place_is_kept_while_a_stateful_set_waits_for_an_earlier_pod():
    world = with_a_spare_node("node-0", "node-0", kind="StatefulSet")
    world.replace_after = None
    world.job("train", cpu=4)
    world.until_a_move().run(20)._replace("web", "web-0")
    set_ready(world.run(1), "web-0", False)
    world.job("rival", cpu=2)
    set_ready(world.run(900), "web-0", True)
    world._replace("web", "web-1")
    assert world.run(1).running() == {"web": 2, "train": 1}


def test_a_withdrawn_request_moves_nothing():
    world = two_half_full_nodes(conf())
    world.job("train", cpu=4)
    uid = world.run(1).engine.cluster.groups["default/train"].podgroup.metadata.uid
    world.engine.defragment("defrag.0", DefragRequest("default/train", uid), world.now)
    world.engine.parts.consolidate.keep_requests(set())
    assert world.run(SOON).moved() == []
