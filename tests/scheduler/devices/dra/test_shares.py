"""Queues share a driver's physical devices, however its classes and slices describe them."""

import pytest

from pyroclast.api.resource_slices import RESOURCE_SLICES
from tests.scheduler.claim_world import from_template, named
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import device, request, resource_slice
from tests.scheduler.devices.dra.quota_world import QuotaWorld, gpus
from tests.scheduler.world import conf


def partitioned(world):
    for name, spec in mig.CLASSES.items():
        world.device_class(name, **spec)
    for body in mig.slices("a", 2):
        world.put(RESOURCE_SLICES, body)
    world.node("a")


def on_the_network(world):
    links = [device(f"link-{at}") for at in range(4)]
    world.put(RESOURCE_SLICES, resource_slice("fabric", links, pool="fabric", allNodes=True))
    world.nodes(3)


def shared(world):
    more = {"capacity": {"memory": "10Gi"}, "more": {"allowMultipleAllocations": True}}
    world.device_node("a", [device(f"gpu-{at}", **more) for at in range(2)])


def of_two_classes(world):
    world.device_node("a", gpus("H100", 4))


def instance(profile):
    return request("x", mig.profile(profile), of="mig.nvidia.com")


def gibibytes(size):
    return request("x", capacity={"requests": {"memory": f"{size}Gi"}})


CASES = {
    "equal-instances": (partitioned, instance("3g.20gb"), instance("3g.20gb"), (2, 2)),
    "whole-and-small": (partitioned, request("x", of=mig.NVIDIA), instance("2g.10gb"), (1, 3)),
    "small-and-whole": (partitioned, instance("2g.10gb"), request("x", of=mig.NVIDIA), (3, 1)),
    "network": (on_the_network, request("x"), request("x"), (2, 2)),
    "shares": (shared, gibibytes(6), gibibytes(6), (1, 1)),
    "classes": (of_two_classes, request("x", of="h100"), request("x"), (2, 2)),
}


def running(world):
    return tuple(sum(name.startswith(team) for name in world.running()) for team in ("hog", "team"))


def hogged(cluster, asked, actions="reclaim"):
    world = QuotaWorld(conf(actions=actions))
    cluster(world)
    world.queue("team")
    world.template("hog", asked)
    for at in range(7):
        world.job(f"hog{at}", resourceClaims=from_template("hog"))
    return world.run(1)


@pytest.mark.parametrize(("cluster", "hog", "team", "halves"), CASES.values(), ids=CASES)
def test_a_second_team_reclaims_half_and_no_more(cluster, hog, team, halves):
    world = hogged(cluster, hog)
    before = running(world)[0]
    world.template("team", team)
    for at in range(4):
        world.job(f"team{at}", queue="team", resourceClaims=from_template("team"))
    assert running(world.run(200)) == halves
    assert len(world.evicted()) == before - halves[0]
    assert not any("physical" in str(world.wait(name)) for name in world.jobs)


@pytest.mark.parametrize(
    "asks",
    [{"resourceClaims": named("c")}, {"limits": {"deviceclass.resource.kubernetes.io/gpu": 1}}],
    ids=["shared-claim", "extended-resource"],
)
def test_other_ways_to_ask_earn_a_share_too(asks):
    world = hogged(of_two_classes, request("x"))
    world.claim("c")
    world.job("team", 2, queue="team", **asks)
    assert world.run(60).running()["team"] == 2


def test_without_reclaim_the_team_with_less_hardware_goes_next():
    world = hogged(partitioned, request("x", of=mig.NVIDIA), actions="")
    world.template("team", instance("2g.10gb"))
    for at in range(4):
        world.job(f"team{at}", queue="team", resourceClaims=from_template("team"))
    world.run(1).finish("hog0")
    assert running(world.run(1)) == (1, 3)
