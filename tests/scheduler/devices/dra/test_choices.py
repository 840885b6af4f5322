"""Work that fits runs, although the first devices that come to hand would not do."""

import pytest

from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.resource_slices import RESOURCE_SLICES
from scheduler.devices.dra.allocator.requests import Option
from tests.scheduler.claim_world import ClaimWorld, from_template, named
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    device,
    option,
    request,
    resource_slice,
)
from tests.scheduler.devices.dra.quota_world import QuotaWorld
from tests.scheduler.devices.dra.test_shares import gibibytes, instance, shared
from tests.scheduler.world import conf

ONE = from_template("one")


def has(test):
    return f"device.attributes['{DRIVER}'].{test}"


def gang(world, *claims, name="gang", **more):
    """With one pod for each claim, which is given as its requests."""
    for at, requests in enumerate(claims):
        world.template(f"t{at}", *requests)
    tasks = {
        f"t{at}": (1, {"resourceClaims": from_template(f"t{at}")}) for at in range(len(claims))
    }
    world.job(name, tasks=tasks, **more)


def numbered(world):
    world.device_node("a", [device(f"gpu-{at}", at=at) for at in range(4)])


def among(*numbers, name="x"):
    return request(name, has(f"at in {list(numbers)}"))


def mig_class(world):
    world.device_class("mig.nvidia.com", **mig.CLASSES["mig.nvidia.com"])
    for body in mig.slices("a", 1):
        world.put(RESOURCE_SLICES, body)
    world.node("a")


THREE_OR_ONE = {
    "name": "x",
    "firstAvailable": [{"name": "three", **option(count=3)}, {"name": "one", **option()}],
}
GANGS = {
    "selectors": (numbered, [[among(0, 1)], [among(0, 2)], [among(0, 2)]]),
    "two-requests": (numbered, [[request("any"), among(0, 1)]] * 2),
    "first-available": (numbered, [[THREE_OR_ONE]] * 4),
    "mig": (mig_class, [[instance("3g.20gb")], [instance("2g.10gb")], [instance("2g.10gb")]]),
    "mig-small": (mig_class, [[instance("3g.20gb")], *[[instance("1g.5gb")]] * 4]),
    "shares": (shared, [[gibibytes(size)] for size in (4, 4, 3, 3, 3, 3)]),
}


@pytest.mark.parametrize("evicting", [False, True], ids=["free", "evicting"])
@pytest.mark.parametrize(("cluster", "claims"), GANGS.values(), ids=GANGS)
def test_a_gang_gets_the_devices_with_which_all_of_it_fits(cluster, claims, evicting):
    world = ClaimWorld(conf(actions="preempt"))
    cluster(world)
    if evicting:
        world.template("low", *claims[-1])
        world.job("low", resourceClaims=from_template("low"))
    gang(world.run(1), *claims, priority=5)
    assert world.run(10).running().get("gang") == len(claims)


def test_a_pod_joins_a_claim_on_a_share_whose_pod_it_evicts():
    world = ClaimWorld(conf(actions="preempt"))
    more = {"capacity": {"memory": "10Gi"}, "more": {"allowMultipleAllocations": True}}
    world.device_node("a", [device("gpu-0", **more)], cpu=4)
    world.claim("c", gibibytes(3))
    world.claim("other", gibibytes(3))
    world.job("low", cpu=3, resourceClaims=named("c"))
    world.job("bystander", cpu=1, priority=9, resourceClaims=named("other"))
    world.run(1).job("high", cpu=3, priority=5, resourceClaims=named("c"))
    assert world.run(10).running() == {"high": 1, "bystander": 1}


def test_a_selector_may_fail_on_a_node_that_is_too_small_for_the_pod():
    world = ClaimWorld()
    numbered(world)
    world.device_node("small", 1, cpu=1)
    world.template("t", among(0))
    world.job("j", cpu=2, resourceClaims=from_template("t"))
    assert world.run().running() == {"j": 1}


def with_channels(world, channels, nodes):
    world.device_class("gpu", selectors=option(f"device.driver == '{DRIVER}'")["selectors"])
    world.device_class("channel", selectors=option("device.driver == 'net'")["selectors"])
    devices = [device(f"channel-{at}") for at in range(channels)]
    world.put(RESOURCE_SLICES, resource_slice("net", devices, driver="net", allNodes=True))
    for at in range(nodes):
        world.device_node(f"n{at}", 1)
    world.template("one")


def test_a_large_pool_that_all_nodes_reach_is_judged_once_and_wakes_nobody(monkeypatch):
    judged, judge = [], Option.judge
    monkeypatch.setattr(Option, "judge", lambda *both: judged.append(1) or judge(*both))
    world = ClaimWorld()
    with_channels(world, 300, nodes=20)
    world.template("channel", request("x", of="channel"))
    world.job("talker", resourceClaims=from_template("channel"), nodeSelector={"only": "here"})
    world.node("other", labels={"only": "here"})
    world.job("full", 20, resourceClaims=ONE)
    for at in range(5):
        world.job(f"waiting{at}", cpu=1 + at, resourceClaims=ONE)
    attempts = world.run(1).engine.attempts
    world.finish("talker")
    assert world.run(1).engine.attempts - attempts < 5
    assert len(judged) < 300 * 10


def test_a_large_pool_that_runs_out_wakes_its_pods_again():
    world = QuotaWorld()
    with_channels(world, 288, nodes=2)
    world.template("one-channel", request("x", of="channel"))
    world.job("first", resourceClaims=from_template("one-channel"))
    world.run().finish("first")
    for at in range(9):
        world.allocate_elsewhere(
            f"theirs{at}", "n", *(f"channel-{32 * at + n}" for n in range(32)), driver="net"
        )
    world.job("late", resourceClaims=from_template("one-channel"))
    assert world.run(1).running() == {}
    world.remove(RESOURCE_CLAIMS, "theirs0")
    assert world.run(1).running() == {"late": 1}
