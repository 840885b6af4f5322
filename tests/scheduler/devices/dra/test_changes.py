"""What pods get and are told while drivers, nodes and claims change around them."""

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.remedies import Action
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Notice
from tests.scheduler.claim_world import ClaimWorld, from_template, named
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import device, request
from tests.scheduler.devices.dra.quota_world import QuotaWorld
from tests.scheduler.devices.dra.test_shares import CASES, gibibytes, instance, partitioned, shared
from tests.scheduler.engine.explain.test_live import expected_starts, timed

ONE = from_template("one")


@pytest.fixture
def world():
    made = QuotaWorld()
    made.template("one")
    return made


@pytest.mark.parametrize("after", [0.05, 0.15])
def test_a_pod_is_not_bound_with_a_device_that_its_driver_has_just_withdrawn(world, after):
    world.write_takes = 0.1
    world.device_node("a", 1)
    world.job("j", resourceClaims=ONE)
    world.run(after).remove(RESOURCE_SLICES, "a")
    assert world.run(3).running() == {}
    world.device_node("a", [device("new-0")])
    assert (world.run(30).running(), world.devices_of("j-0")) == ({"j": 1}, ["a/new-0"])


@pytest.mark.parametrize("node_too", [False, True], ids=["driver", "node"])
def test_a_running_pod_keeps_its_device_while_that_goes_and_comes_back(world, node_too):
    world.device_node("a", 1)
    world.job("old", resourceClaims=ONE)
    world.run(1).remove(RESOURCE_SLICES, "a")
    if node_too:
        world.remove(NODES, "a")
    world.run(1).device_node("a", 1)
    world.job("new", resourceClaims=ONE)
    assert world.run(5).running() == {"old": 1}
    world.finish("old")
    assert world.run(5).running() == {"new": 1}


def test_a_claim_that_stays_allocated_out_of_reach_is_named_until_it_is_made_again(world):
    world.device_node("a", 1)
    world.allocate_elsewhere("c", "gone", "gpu-0")
    world.job("j", resourceClaims=named("c"))
    wait = world.run(1).wait("j")
    assert (wait.cause, wait.remedies[0].action) == (Cause.NEVER_FITS, Action.CORRECT)
    assert "ResourceClaim c is already allocated, with devices on node gone" in wait.summary
    world.remove(RESOURCE_CLAIMS, "c")
    world.claim("c")
    assert world.run(1).running() == {"j": 1}


def test_a_server_without_the_api_is_named_until_it_is_upgraded():
    world = ClaimWorld()
    world.remove(DEVICE_CLASSES, "gpu")
    world.engine.cluster.unserved.add(DEVICE_CLASSES)
    world.device_node("a", 1)
    world.job("j", resourceClaims=ONE)
    assert "does not serve resource.k8s.io/v1" in world.run(1).wait("j").summary
    world.device_class("gpu")
    world.template("one")
    assert world.run(1).running() == {"j": 1}


@pytest.mark.parametrize(("claims", "advised"), [(lambda _: ONE, True), (named, False)])
def test_defrag_is_advised_only_for_pods_that_it_can_move(world, claims, advised):
    world.template("three", request("x", count=3))
    world.device_node("a", 3)
    world.claim("c")
    world.job("in-the-way", 2, resourceClaims=claims("c"))
    world.run(1).device_node("b", 2)
    world.job("large", resourceClaims=from_template("three"))
    actions = [each.action for each in world.run(1).wait("large").remedies]
    assert (Action.MOVE_WORK in actions) == advised


@pytest.mark.parametrize(
    ("cluster", "asked", "theirs", "driver", "warned"),
    [
        (lambda w: w.device_node("a", 2), request("x"), "gpu-0", {}, 1),
        (lambda w: w.device_node("a", 2), request("x"), "gpu-1", {}, 0),
        (shared, gibibytes(3), "gpu-0", {}, 1),
        (partitioned, instance("1g.5gb"), "gpu-0", {"driver": mig.NVIDIA}, 1),
        (partitioned, instance("1g.5gb"), "gpu-0-mig-1g5gb-1", {"driver": mig.NVIDIA}, 0),
    ],
    ids=["same", "other", "share", "overlapping", "beside"],
)
def test_a_pod_is_warned_once_when_its_device_is_given_out_again(
    world, cluster, asked, theirs, driver, warned
):
    cluster(world)
    world.template("t", asked)
    world.job("j", resourceClaims=from_template("t"))
    for user in ("first", "second"):
        world.run(1).allocate_elsewhere("theirs", "a", theirs, pods=[user], **driver)
    notices = [(n.about.metadata.name, n.reason) for n in world.run(1).decided(Notice)]
    assert notices == [("j-0", "DeviceAllocatedTwice")] * warned


@pytest.mark.parametrize("case", ["whole-and-small", "classes", "network", "shared-claim"])
def test_an_expected_start_comes_true_or_is_not_given(world, case):
    cluster, first, second, _ = CASES.get(case, CASES["classes"])
    cluster(world)
    world.template("first", first)
    world.template("second", second)
    world.claim("c")
    for at in range(6):
        timed(world, f"early{at}", 100 * (at + 1), resourceClaims=from_template("first"))
    claims = named("c") if case == "shared-claim" else from_template("second")
    start = expected_starts(world, [timed(world, "late", 100, 2, resourceClaims=claims)])["late"]
    if case in ("network", "shared-claim"):
        assert start is None
    else:
        assert start == pytest.approx(world.run(1000).jobs["late"].started, abs=1)
