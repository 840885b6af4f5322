"""Failed writes, restarts, other schedulers, binding conditions, and evictions."""

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.waits import Cause
from tests.scheduler.claim_world import ClaimWorld, from_template, named
from tests.scheduler.devices.dra.allocator.objects import DRIVER, device, request
from tests.scheduler.world import conf

ONE = from_template("one")
EXTENDED = {"limits": {"deviceclass.resource.kubernetes.io/gpu": 1}}
SLOW = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"]}


def new_world(*arguments):
    world = ClaimWorld(*arguments)
    world.template("one")
    world.write_takes = 0.01
    return world


def after(world, writes, action):
    def count():
        if len(world.log) == writes:
            world.after_write = lambda: None
            action()

    world.after_write = count


@pytest.mark.parametrize("asks", [{"resourceClaims": ONE}, EXTENDED], ids=["claim", "extended"])
def test_a_claim_whose_bind_failed_is_allocated_again_elsewhere(asks):
    world = new_world()
    world.device_node("a", 1)
    world.failing_binds["j-0"] = 1
    world.job("j", **asks)
    assert (world.run(0.5).allocated(), world.wait("j").cause) == ([], Cause.BIND_FAILED)
    world.remove(NODES, "a")
    world.device_node("b", 1)
    assert world.run(10).devices_of("j-0") == ["b/gpu-0"]
    assert world.bound() == {"j-0": "b"}


def test_one_refused_write_takes_the_whole_gang_back():
    world = new_world()
    world.device_node("a", 2)
    for name in ("x", "y"):
        world.claim(name)
    world.refused_claims["y"] = 1
    world.job("j", tasks={name: (1, {"resourceClaims": named(name)}) for name in ("x", "y")})
    assert (world.run(0.5).bound(), world.allocated()) == ({}, [])
    assert "ResourceClaim y could not be written: denied" in world.wait("j").summary
    assert world.run(1).running() == {"j": 2}


@pytest.mark.parametrize("asks", [{"resourceClaims": ONE}, EXTENDED], ids=["claim", "extended"])
@pytest.mark.parametrize("writes", range(1, 7))
def test_a_gang_starts_after_a_kill_between_any_two_writes(writes, asks):
    world = new_world()
    world.device_node("a", 2)
    after(world, writes, world.kill)
    world.job("j", 2, **asks)
    assert world.run(10).running() == {"j": 2}
    assert sorted(world.devices_of("j-0") + world.devices_of("j-1")) == ["a/gpu-0", "a/gpu-1"]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.remove(POD_GROUPS, "j"),
        lambda world: world.remove(NODES, "b"),
        lambda world: world.queue("default", state="Closed"),
        lambda world: world.remove(PODS, "j-1"),
    ],
    ids=["group gone", "no longer fits", "queue closed", "pod gone"],
)
@pytest.mark.parametrize("killed", [True, False])
def test_a_gang_that_cannot_start_after_all_strands_no_device(change, killed):
    world = new_world()
    for name in "ab":
        world.device_node(name, [device("gpu-0", more=SLOW)])
    world.job("j", 2, resourceClaims=ONE)
    assert len(world.run(1).allocated()) == 2
    del world.jobs["j"]
    change(world)
    if killed:
        world.kill()
    assert world.run(5 if killed else 700).allocated() == []
    assert world.bound() == {}


@pytest.mark.parametrize("writes", [1, 2], ids=["before ours", "just after ours"])
def test_ours_yields_when_another_scheduler_allocates_the_same_device(writes):
    world = new_world()
    world.device_node("a", 2)
    after(world, writes, lambda: world.allocate_elsewhere("theirs", "a", "gpu-0"))
    world.job("j", 2, resourceClaims=ONE)
    assert (world.run(10).bound(), world.allocated()) == ({}, ["theirs"])


def test_a_shared_claim_that_another_scheduler_allocates_first_is_used_as_it_is():
    world = new_world()
    world.device_node("a", 1)
    world.device_node("b", 1)
    world.claim("c")
    after(world, 1, lambda: world.allocate_elsewhere("c", "b", "gpu-0"))
    world.job("j", resourceClaims=named("c"))
    assert world.run(5).bound() == {"j-0": "b"}


def report(world, pod, condition):
    [claim] = world.claims_of(pod)
    [result] = claim.status.allocation.devices.results
    status = {"driver": DRIVER, "pool": result.pool, "device": result.device}
    status["conditions"] = [{"type": condition, "status": "True"}]
    world.patch(RESOURCE_CLAIMS, claim, {"status": {"devices": [status]}})


@pytest.fixture
def attaching():
    world = new_world()
    world.device_node("a", [device(f"gpu-{at}", more=SLOW) for at in range(2)])
    tasks = {"w": (2, {"resourceClaims": ONE}), "z": (1, {})}
    world.job("j", tasks=tasks, minimum=2, group={"minTaskMember": {"w": 2}})
    return world.run(1)


def test_no_pod_is_bound_until_all_the_devices_of_its_gang_are_ready(attaching):
    world = attaching
    report(world, "j-w-0", "Attached")
    for _ in range(2):
        assert (world.run(200).bound(), world.wait("j").cause) == ({}, Cause.DEVICES)
        assert "to report Attached" in world.wait("j").summary
        world.kill()
    report(world, "j-w-1", "Attached")
    assert (world.run(200).running(), world.wait("j")) == ({"j": 3}, None)
    assert [kind for kind, _ in world.log].count("status") == 2


@pytest.mark.parametrize("words", ["reports Lost", "waited too long"])
def test_a_failure_or_the_timeout_frees_the_devices_of_the_whole_gang(attaching, words):
    world = attaching
    report(world, "j-w-0", "Attached")
    if "Lost" in words:
        report(world, "j-w-1", "Lost")
    else:
        world.run(599)
    assert (world.run(0.5).allocated(), world.bound()) == ([], {})
    assert words in world.wait("j").summary


@pytest.mark.parametrize("killed", [False, True])
def test_an_eviction_waits_for_the_claim_to_be_cleared_and_evicts_no_more(killed):
    world = new_world(conf(actions="preempt"))
    world.device_node("a", 4)
    for index in range(4):
        world.job(f"low{index}", resourceClaims=ONE)
    world.claim("c")
    world.run(1).controller_takes = 20
    world.job("high", priority=10, resourceClaims=named("c"))
    assert len(world.run(5).evicted()) == 1
    if killed:
        world.kill()
    assert "high" not in world.run(10).running()
    assert (world.run(60).running()["high"], len(world.evicted())) == (1, 1)


def test_a_queue_reclaims_its_share_of_the_devices():
    world = new_world(conf(actions="reclaim"))
    world.queue("other")
    world.device_node("a", 4)
    for index in range(4):
        world.job(f"first{index}", resourceClaims=ONE)
    world.run(1).job("second", 2, queue="other", resourceClaims=ONE)
    assert (world.run(10).running()["second"], len(world.evicted())) == (2, 2)


def test_a_large_claim_is_not_starved_by_small_ones():
    world = new_world()
    world.controller_takes = 2
    world.device_node("a", 4)
    world.template("four", request("gpu", count=4))
    for index in range(4):
        world.job(f"early{index}", runs_for=50 + 10 * index, resourceClaims=ONE)
    large = world.run(5).job("large", resourceClaims=from_template("four"))
    for index in range(30):
        world.job(f"late{index}", runs_for=45, resourceClaims=ONE)
    assert world.run(100).running() == {"large": 1}
    assert large.started
