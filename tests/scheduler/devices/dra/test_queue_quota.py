"""Queues' `capability`, `deserved` and `guarantee` for the devices of a class."""

import pytest

from pyroclast.api.quantity import resource_list
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.api.waits import Cause
from tests.scheduler.claim_world import from_template, named
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    device,
    request,
    resource_slice,
    selectors,
)
from tests.scheduler.devices.dra.quota_world import EITHER, QUOTA, QuotaWorld, gpus
from tests.scheduler.world import conf

GPU, ONE = "deviceclass/gpu", from_template("one")


def limited(capability, configuration=None, devices=4):
    world = QuotaWorld(configuration)
    world.queue("team", capability=capability)
    world.device_node("n", devices)
    world.template("one")
    return world


def capacity(**arguments):
    plugin = {"name": "capacity", "arguments": {f"capacity.{k}": v for k, v in arguments.items()}}
    return conf(plugin, actions="reclaim", without=["proportion"])


@pytest.mark.parametrize("key", [GPU, "deviceclass.resource.kubernetes.io/gpu"])
def test_a_job_over_the_limit_is_not_admitted_until_another_ends(key):
    world = limited({key: 2})
    for name in "abc":
        world.submit(name, ONE)
    world.run(5)
    assert (world.started(), world.pods("c"), world.charged("team")) == (["a", "b"], [], {GPU: 2})
    assert world.wait("c").summary == (
        "Queue team is limited to 2 devices of class gpu; 2 are taken, and it needs 1."
    )
    world.finish("a")
    assert world.run(5).started() == ["b", "c"]


def test_a_limit_that_is_set_later_holds_for_a_whole_subtree_and_zero_means_none():
    world = limited({})
    world.queue("lab")
    world.queue("team", parent="lab")
    world.run()
    world.submit("a", ONE)
    world.queue("lab", capability={GPU: 0})
    assert world.run(5).wait("a").cause is Cause.OVER_CAPABILITY
    assert world.pods() == []


def test_a_shared_claim_is_charged_once_also_after_its_first_pod_ends():
    world = limited({GPU: 1})
    world.claim("shared")
    world.claim("another")
    world.submit("first", named("shared"), 2)
    world.run(1).submit("second", named("shared"))
    world.run(1).submit("other", named("another"))
    assert (world.run(1).started(), world.charged("team")) == (["first", "second"], {GPU: 1})
    assert len(world.pods("other")) == 1  # as under Volcano, a named claim waits with its pod
    world.finish("first")
    assert (world.run(5).started(), world.charged("team")) == (["second"], {GPU: 1})
    world.restart()
    assert (world.run(5).started(), world.charged("team")) == (["second"], {GPU: 1})
    world.finish("second")
    assert world.run(5).started() == ["other"]


@pytest.mark.parametrize("limit", [{"capability": {GPU: 1}}, {"annotations": {QUOTA: "gpus=1"}}])
def test_a_job_at_the_limit_starts_once_another_of_its_queue_pays_for_their_claim(limit):
    world = limited({})
    world.write_takes = 1
    world.queue("team", **limit)
    world.claim("shared")
    world.submit("holder", ONE, runs_for=20)
    world.run(5).submit("waiting", named("shared"), 2)
    world.submit("urgent", named("shared"), 2, priority=5)
    assert world.run(5).started() == ["holder"]
    assert world.run(30).started() == ["urgent", "waiting"]


def test_a_pod_that_is_not_bound_yet_takes_over_the_charge_of_a_shared_claim():
    world = limited({GPU: 1})
    world.claim("shared")
    world.submit("first", named("shared"))
    world.run(1).submit("other", ONE)
    slow = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"]}
    world.put(
        RESOURCE_SLICES,
        resource_slice("x", [device("x", more=slow, slow=True)], pool="x", nodeName="n"),
    )
    world.device_class("slow", selectors=selectors(f"'slow' in device.attributes['{DRIVER}']"))
    world.template("slow", request("link", of="slow"))
    world.submit("second", named("shared") + from_template("slow"))
    world.run(1).finish("first")
    assert (world.run(5).started(), world.charged("team")[GPU]) == ([], 1)


@pytest.mark.parametrize(
    ("others_priority", "started"), [(9, ["other", "payer"]), (None, ["high"])]
)
def test_the_payer_of_a_shared_claim_is_evicted_only_if_that_frees_it(others_priority, started):
    world = limited({GPU: 1}, conf(actions="preempt"))
    world.claim("shared")
    world.submit("payer", named("shared"), 2)
    if others_priority:
        world.run(1).submit("other", named("shared"), priority=others_priority)
    world.claim("own")
    world.run(1).submit("high", named("own"), priority=5)
    assert world.run(120).started() == started
    assert bool(world.evicted()) == (others_priority is None)


def test_all_and_extended_resources_are_charged_what_they_get():
    world = limited({GPU: 3})
    world.device_class("gpu", extendedResourceName="example.com/gpu")
    world.template("all", request("gpu", allocationMode="All"))
    world.submit("all", from_template("all"))
    assert world.run(5).wait("all").cause is Cause.OVER_CAPABILITY
    world.device_node("small", 2)
    for name in "ab":
        world.run(5).submit(name, limits={"example.com/gpu": 1})
    assert (world.run(5).started(), world.charged("team")) == (["a", "all"], {GPU: 3})
    assert world.wait("b").cause is Cause.QUEUE_LIMIT


def test_first_available_takes_its_next_choice_when_the_first_is_over_quota():
    world = limited({"deviceclass/h100": 1}, devices=gpus("H100", 8))
    for at in range(30):
        world.device_node(f"big-{at}", gpus("H100", 4))
    world.device_node("small", gpus("A10", 5))
    world.template("either", EITHER)
    world.submit("gang", from_template("either"), 6)
    assert world.run(5).models_of("gang") == ["a10"] * 5 + ["h100"]
    world.queue("team", capability={"deviceclass/h100": 0})
    world.submit("late", from_template("either"))
    assert world.run(5).wait("late").cause is Cause.QUEUE_LIMIT
    assert world.wait("late").summary.endswith("Its other choices of devices do not fit now.")
    world.finish("gang")
    assert world.run(5).models_of("late") == ["a10"]


@pytest.mark.parametrize(
    ("arguments", "running"),
    [
        ({}, 1),
        ({"DRAConsumableCapacityEnable": False}, 2),
        ({"DynamicResourceAllocationEnable": False}, 3),
    ],
)
def test_a_capacity_is_limited_too_unless_that_is_turned_off(arguments, running):
    shared = device("d", capacity={"memory": "80Gi"}, more={"allowMultipleAllocations": True})
    world = limited({GPU: 2, f"memory.{GPU}": "30Gi"}, capacity(**arguments), [shared])
    world.template("part", request("gpu", capacity={"requests": {"memory": "20Gi"}}))
    for name in "abc":
        world.submit(name, from_template("part"))
    assert len(world.run(5).started()) == running
    assert resource_list(world.charged("team")) == {
        GPU: str(running),
        f"memory.{GPU}": f"{20 * running}Gi",
    }
    if not arguments:
        assert "30 GiB of memory of class gpu; 20 GiB is taken" in world.wait("b").summary


def test_it_preempts_for_the_choice_that_its_queue_allows():
    world = limited({"deviceclass/h100": 0}, conf(actions="preempt"), gpus("H100", 2))
    world.device_node("small", gpus("A10", 1))
    world.template("either", EITHER)
    world.submit("low", from_template("either"))
    world.run(5).submit("high", from_template("either"), priority=5)
    assert (world.run(120).started(), world.models_of("high")) == (["high"], ["a10"])


def test_a_fraction_of_a_capacity_is_not_free():
    world = limited({f"cores.{GPU}": 0}, devices=[device("d", capacity={"cores": "4"})])
    world.template("part", request("gpu", capacity={"requests": {"cores": "500m"}}))
    world.submit("a", from_template("part"))
    assert "limited to no cores of class gpu" in world.run(5).wait("a").summary


def test_a_queue_takes_back_the_devices_that_it_deserves():
    world = limited({}, capacity())
    for name in ("team", "other"):
        world.queue(name, deserved={GPU: 2})
    for at in range(6):
        world.submit(f"other{at}", ONE, queue="other")
    assert world.run(5).charged("other") == {GPU: 4}
    for at in range(4):
        world.submit(f"team{at}", ONE)
    world.run(120)
    assert world.charged("team") == world.charged("other") == {GPU: 2}


def test_guaranteed_devices_are_kept_free():
    world = limited({})
    world.queue("team", guarantee={"resource": {GPU: 3}}, deserved={GPU: 3})
    for at in range(3):
        world.submit(f"other{at}", ONE, queue="default")
    assert world.run(5).charged() == {GPU: 1}
    world.submit("gang", ONE, 3)
    assert world.run(5).charged("team") == {GPU: 3}
