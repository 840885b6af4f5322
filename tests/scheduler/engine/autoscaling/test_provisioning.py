"""Queues whose gangs ask for nodes by ProvisioningRequest."""

import pytest

from pyroclast.api import policy
from pyroclast.api.meta import rfc3339
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.provisioning import ATOMIC_SCALE_UP, CONSUMES, PROVISIONING_REQUESTS
from scheduler.engine.decisions import Bind
from tests.scheduler.engine.autoscaling.pool import GPU, PoolWorld, gpus


@pytest.fixture
def world():
    made = PoolWorld(size=1, most=1, known=False)
    annotations = {policy.PROVISIONING_CLASS: ATOMIC_SCALE_UP}
    annotations[policy.PROVISIONING_PARAMETERS] = "maxRunDurationSeconds=600"
    made.queue("atomic", annotations=annotations, capability={GPU: 2000})
    return made


def answer(world, **conditions):
    owner = POD_GROUPS.owner_reference(world.objects[POD_GROUPS]["default/gang"])
    at = rfc3339(world.now)
    stated = [
        {"type": k, "status": str(v), "lastTransitionTime": at} for k, v in conditions.items()
    ]
    metadata = {"name": "gang-1", "ownerReferences": [owner]}
    world.put(PROVISIONING_REQUESTS, {"metadata": metadata, "status": {"conditions": stated}})


def requested(world):
    requests = world.wanted.requests.items()
    return {key: [each.replicas for each in request.pod_sets] for key, request in requests}


def test_a_gang_asks_for_its_whole_minimum_and_its_pods_call_for_nothing(world):
    tasks = {"launcher": (1, {"cpu": 1}), "worker": (200, gpus(8))}
    world.job("gang", queue="atomic", tasks=tasks)
    assert requested(world.run(5)) == {"default/gang": [1, 200]}
    assert world.wanted.requests["default/gang"].parameters == {"maxRunDurationSeconds": "600"}
    assert world.reasons() == {"AwaitingProvisioning": 201}


def test_work_that_fits_or_that_is_beyond_the_limit_asks_for_nothing(world):
    world.job("fits", queue="atomic", **gpus(8))
    world.job("first", 125, queue="atomic", **gpus(8))
    world.job("second", 125, queue="atomic", **gpus(8))
    assert requested(world.run(15)) == {"default/first": [125]}
    assert world.running() == {"fits": 1}


def backlog_and_gang(world):
    for index in range(10):
        world.job(f"small-{index}", **gpus(8))
    world.run().job("gang", 3, queue="atomic", **gpus(8))
    answer(world.run(5), Provisioned=True)
    return world


@pytest.mark.parametrize("restart", [False, True])
def test_the_granted_nodes_are_kept_from_the_backlog_as_they_come(world, restart):
    backlog_and_gang(world)
    for _ in range(2):
        world.run(20).add(1)
        if restart:
            world.restart()
    assert world.run(20).running() == {"small-0": 1}
    assert world.wanted.kept_nodes == {"node-1", "node-2"}
    assert "kept for another job's ProvisioningRequest" in world.fresh_wait("small-1").details()
    assert "ProvisioningRequest gang-1 is granted" in world.fresh_wait("gang").summary

    world.add(2)
    assert world.run(5).running() == {"small-0": 1, "small-1": 1, "gang": 3}
    assert (world.wanted.requests, world.wanted.kept_nodes) == ({}, set())
    binds = [each for each in world.decided(Bind) if each.first]
    assert [each.first[0].body["metadata"]["annotations"][CONSUMES] for each in binds] == [
        "gang-1"
    ] * 3


@pytest.mark.parametrize("ending", ["Failed", "BookingExpired", "CapacityRevoked"])
def test_the_nodes_of_a_request_that_has_ended_go_to_others(world, ending):
    backlog_and_gang(world).run(20).add(1)
    answer(world.run(20), Provisioned=True, **{ending: True})
    assert world.run(1).running() == {"small-0": 1, "small-1": 1}
    assert f"has ended, and will be made again ({ending})" in world.fresh_wait("gang").summary


def test_nor_are_they_kept_for_ever_if_the_autoscaler_falls_silent(world):
    backlog_and_gang(world).run(20).add(1)
    assert world.run(1000).running() == {"small-0": 1, "small-1": 1}
