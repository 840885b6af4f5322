"""Why pods with claims wait, and that doing what the reason says starts them."""

import subprocess
import sys

import pytest

from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.api.waits import Cause
from scheduler.devices.dra import fit
from scheduler.devices.dra.allocator import search
from tests.scheduler.claim_world import ClaimWorld, from_template, named
from tests.scheduler.devices.dra.allocator.objects import DRIVER, device, request, resource_slice
from tests.scheduler.world import conf

MISSING_ATTRIBUTE = f"device.attributes['{DRIVER}'].nothing == 1"


@pytest.fixture
def world():
    made = ClaimWorld()
    made.template("one")
    made.device_node("a", [device(f"gpu-{at}", numa=at // 2) for at in range(4)])
    made.device_node("b", [device(f"gpu-{at}", numa=at // 2) for at in range(4)])
    return made


@pytest.mark.parametrize(
    ("claims", "asked", "words", "cure"),
    [
        (named("c"), None, "ResourceClaim c does not exist", lambda w: w.claim("c")),
        (from_template("t"), None, "Template t does not exist", lambda w: w.template("t")),
        (named("c"), request("x", of="k"), "create DeviceClass k", lambda w: w.device_class("k")),
        (named("c"), request("x", "1 +"), "does not compile", lambda w: w.claim("c")),
        (named("c"), request("x", MISSING_ATTRIBUTE), "fails on device", lambda w: w.claim("c")),
    ],
    ids=["claim", "template", "class", "syntax", "attribute"],
)  # fmt: skip
def test_a_bad_claim_stops_only_its_own_pod(world, claims, asked, words, cure):
    if asked:
        world.claim("c", asked)
    world.job("bad", resourceClaims=claims)
    world.job("good", resourceClaims=from_template("one"))
    assert (world.run().running(), world.wait("bad").cause) == ({"good": 1}, Cause.UNSUPPORTED)
    assert words in world.wait("bad").message()
    cure(world)
    assert world.run().running() == {"good": 1, "bad": 1}


def test_a_selector_that_fails_only_on_nodes_that_the_pod_avoids_does_not_stop_it(world):
    world.device_node("bare", 1)
    world.template("t", request("gpu", f"device.attributes['{DRIVER}'].numa == 0"))
    world.job("anywhere", resourceClaims=from_template("t"))
    world.job(
        "on-a", nodeSelector={"kubernetes.io/hostname": "a"}, resourceClaims=from_template("t")
    )
    assert world.run().running() == {"on-a": 1}
    assert f"{DRIVER}/bare/gpu-0" in world.wait("anywhere").summary


SAME_NUMA = {"constraints": [{"matchAttribute": f"{DRIVER}/numa"}]}


@pytest.mark.parametrize(
    ("pods", "asked", "more", "cause", "words"),
    [
        (1, request("x", count=5), {}, Cause.NEVER_FITS, "the most on one node is 4"),
        (1, request("x", "false"), {}, Cause.NEVER_FITS, "1 matching device of class gpu, and"),
        (1, request("x", count=3), SAME_NUMA, Cause.NEVER_FITS, f"constraints on {DRIVER}/numa"),
        (
            5,
            request("x"),
            {},
            Cause.CLUSTER_FULL,
            "5 devices of class gpu together, and 4 are free",
        ),
        (1, request("x", count=3), {}, Cause.FRAGMENTED, "the most free on one is 2"),
        (1, request("x", count=2), SAME_NUMA, Cause.FRAGMENTED, "none has free devices that meet"),
        (1, request("x", allocationMode="All"), {}, Cause.FRAGMENTED, "every device of class gpu"),
    ],
)
def test_a_reason_has_the_true_numbers(world, pods, asked, more, cause, words):
    for node in "ab":
        world.allocate_elsewhere(node, node, "gpu-1", "gpu-2")
    world.template("t", asked, **more)
    world.job("j", pods, resourceClaims=from_template("t"))
    wait = world.run().wait("j")
    assert (wait.cause, words in wait.summary) == (cause, True), wait.summary


def test_an_incomplete_pool_is_named():
    world = ClaimWorld()
    world.node("n")
    world.put(RESOURCE_SLICES, resource_slice("first", [device("a")], of=2))
    world.claim("c")
    world.job("j", 2, resourceClaims=named("c"))
    assert "has 1 of its 2 ResourceSlices" in world.run().wait("j").summary
    world.put(RESOURCE_SLICES, resource_slice("second", [device("b")], of=2))
    assert world.run().running() == {"j": 2}


def test_claims_are_not_served_when_that_is_turned_off(world):
    off = {"predicate.DynamicResourceAllocationEnable": False}
    world.restart(conf({"name": "predicates", "arguments": off}))
    world.job("j", resourceClaims=from_template("one"))
    assert (world.run().bound(), world.wait("j").cause) == ({}, Cause.UNSUPPORTED)


def test_a_cluster_without_claims_never_imports_cel():
    program = (
        "import sys; from tests.scheduler.world import World; w = World(); w.node(); w.job('j');"
        "assert w.run().bound() and not [m for m in sys.modules if m.startswith('cel_expr')]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_costly_search_is_made_on_only_a_few_nodes(world, monkeypatch):
    searches = []
    monkeypatch.setattr(search, "MOST_STEPS", 6)
    monkeypatch.setattr(fit, "solve", lambda *given: searches.append(1) or search.solve(*given))
    for index in range(30):
        world.device_node(f"n{index}", [device(f"gpu-{at}", numa=at // 2) for at in range(4)])
    world.template("t", request("x", count=3), **SAME_NUMA)
    world.job("costly", resourceClaims=from_template("t"))
    assert "too many combinations" in world.run().wait("costly").summary
    assert len(searches) == 3
    world.job("good", resourceClaims=from_template("one"))
    assert world.run().running() == {"good": 1}


@pytest.mark.parametrize(("by_plugin", "free"), [(0, "1 is free"), (1, "2 are free")])
def test_an_extended_resource_is_short_of_what_claims_hold(world, by_plugin, free):
    world.device_class("gpu", extendedResourceName="nvidia.com/gpu")
    world.node("plugin", resources={"nvidia.com/gpu": by_plugin})
    world.job("holder", 7, resourceClaims=from_template("one"))
    world.run().job("gang", 3, limits={"nvidia.com/gpu": 1})
    wait = world.run().wait("gang")
    assert wait.cause == "NotEnoughResources"
    assert f"need 3 GPUs together, and {free}" in wait.summary
