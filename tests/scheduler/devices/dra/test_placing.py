"""Which devices and nodes pods with claims get, and what is written for them."""

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_TAINT_RULES, RESOURCE_SLICES
from pyroclast.api.waits import Cause
from tests.scheduler.claim_world import ClaimWorld, from_template, named
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    device,
    option,
    request,
    resource_slice,
    values,
)
from tests.scheduler.world import conf

ONE = from_template("one")
TAINTED = {"taints": [{"key": "broken", "effect": "NoSchedule"}]}


def shared_gpu(name="gpu-0"):
    policy = {"default": "2Gi", "validRange": {"min": "2Gi", "step": "2Gi"}}
    memory = {"value": "10Gi", "requestPolicy": policy}
    return device(name, capacity={"memory": memory}, more={"allowMultipleAllocations": True})


def attribute(test):
    return f"device.attributes['{DRIVER}'].{test}"


@pytest.fixture
def world():
    made = ClaimWorld()
    made.template("one")
    return made


def test_a_selector_chooses_the_device_and_the_writes_come_in_order(world):
    sizes = [device(f"gpu-{size}", capacity={"memory": size}) for size in ("40Gi", "80Gi")]
    world.device_node("n", sizes)
    large = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('60Gi')) >= 0"
    world.claim("c", request("gpu", large))
    world.job("j", resourceClaims=named("c"))
    world.run()
    assert world.devices_of("j-0") == ["n/gpu-80Gi"]
    assert world.log == [("patch", "c"), ("status", "c"), ("bind", "j-0")]
    assert world.claims["default/c"].metadata.finalizers == [FINALIZER]
    assert world.charged() == {"deviceclass/gpu": 1}


def test_nothing_is_written_for_a_gang_until_all_of_it_fits(world):
    world.device_node("a", 2)
    world.job("j", 3, resourceClaims=ONE)
    assert (world.run(5).log, world.wait("j").cause) == ([], Cause.NEVER_FITS)
    world.device_node("b", 1)
    assert world.run().running() == {"j": 3}


def test_a_gang_shares_one_allocation_on_a_node_with_room_for_all_of_it(world):
    for index in range(500):
        world.device_node(f"small-{index}", 1, cpu=1)
    world.device_node("large", 1, cpu=2)
    world.claim("c")
    world.job("j", 2, cpu=1, resourceClaims=named("c"))
    assert set(world.run().bound().values()) == {"large"}
    assert [kind for kind, _ in world.log] == ["patch", "status", "bind", "bind"]
    assert len(world.claims["default/c"].status.reserved_for) == 2
    assert world.charged() == {"deviceclass/gpu": 1}
    for name in ("j-0", "j-1"):
        world.restart()
        assert world.run().charged() == {"deviceclass/gpu": 1}
        world.end(world.get(name))
    assert (world.run().charged(), world.allocated()) == ({}, [])


def test_each_queue_pays_once_for_a_shared_claim(world):
    world.device_node("n", 1)
    world.queue("other")
    world.claim("c")
    for name, queue in (("a", "default"), ("b", "default"), ("c", "other")):
        world.job(name, queue=queue, resourceClaims=named("c"))
        world.run()
    world.finish("a")
    assert world.run().running() == {"b": 1, "c": 1}
    assert world.charged() == world.charged("other") == {"deviceclass/gpu": 1}


def test_at_most_256_pods_share_a_claim(world):
    world.device_node("n", 1, pods=300)
    world.claim("c")
    world.job("j", 257, minimum=250, resourceClaims=named("c"))
    assert world.run().running() == {"j": 256}
    world.end(world.get("j-0"))
    assert "j-256" in world.run().bound()


def test_devices_match_on_an_attribute(world):
    world.device_node("n", [device(f"gpu-{at}", numa=numa) for at, numa in enumerate((0, 1, 1))])
    world.template(
        "two", request("gpu", count=2), constraints=[{"matchAttribute": f"{DRIVER}/numa"}]
    )
    world.job("j", resourceClaims=from_template("two"))
    assert world.run().devices_of("j-0") == ["n/gpu-1", "n/gpu-2"]


def test_the_first_available_option_wins_over_packing_unless_it_is_tainted(world):
    world.device_node("a", [device("big", big=True, more=TAINTED), device("s0"), device("s1")])
    world.device_node("b", [device("big", big=True)])
    world.allocate_elsewhere("theirs", "a", "s0")
    options = [
        {"name": "big", **option(attribute("?big.orValue(false)"))},
        {"name": "small", **option()},
    ]
    world.template("any", {"name": "gpu", "firstAvailable": options})
    for name, served in (("j", "gpu/big"), ("k", "gpu/small")):
        world.job(name, resourceClaims=from_template("any"))
        [claim] = world.run().claims_of(f"{name}-0")
        assert claim.status.allocation.devices.results[0].request == served


def test_shares_of_a_device_are_rounded_up_and_stay_within_it(world):
    world.device_node("n", [shared_gpu()])
    world.template("part", request("gpu", capacity={"requests": {"memory": "3Gi"}}))
    for name in "abc":
        world.job(name, resourceClaims=from_template("part"))
    assert world.run().running() == {"a": 1, "b": 1}
    results = [
        world.claims_of(pod)[0].status.allocation.devices.results[0] for pod in ("a-0", "b-0")
    ]
    assert [each.consumed_capacity for each in results] == [{"memory": "4Gi"}] * 2
    assert results[0].share_id != results[1].share_id
    assert world.charged() == {"deviceclass/gpu": 2, "memory.deviceclass/gpu": 8 * 2**30}
    world.finish("a")
    assert world.run().running() == {"b": 1, "c": 1}


def test_a_whole_gpu_waits_while_a_part_of_it_is_in_use(world):
    parts = [device(n, whole=n == "whole", counters={"gpu": {"slices": size}})
             for n, size in (("whole", 2), ("left", 1), ("right", 1))]  # fmt: skip
    counters = [{"name": "gpu", "counters": values({"slices": 2})}]
    world.put(RESOURCE_SLICES, resource_slice("n", parts, sharedCounters=counters))
    world.node("n")
    for name, test in (("half", "whole == false"), ("all", "whole")):
        world.template(name, request("gpu", attribute(test)))
        world.job(name, resourceClaims=from_template(name))
    assert world.run().running() == {"half": 1}
    assert "1 matching device of class gpu, and none is free" in world.wait("all").summary
    world.finish("half")
    assert world.run().devices_of("all-0") == ["n/whole"]


def test_whole_nodes_stay_free(world):
    for index in range(4):
        world.device_node(f"n{index}", 4, cpu=8)
    for index in range(8):
        world.job(f"j{index}", cpu=2, resourceClaims=ONE)
    assert len(set(world.run().bound().values())) == 2


def test_pods_of_a_template_have_one_shape_before_and_after_their_claims_are_made(world):
    world.controller_takes = 20
    world.device_node("n", 2)
    world.job("j", 2, resourceClaims=ONE)
    members = world.run(15).engine.cluster.members.values()
    shapes = {member.shape for member in members}
    assert "kube-controller-manager to make its ResourceClaim" in world.wait("j").summary
    assert world.run(5).running() == {"j": 2}
    assert len(shapes | {member.shape for member in members}) == 1


def test_devices_that_many_nodes_reach_are_given_out_once(world):
    world.nodes(20)
    fabric = resource_slice("fabric", [device("a"), device("b")], pool="fabric", allNodes=True)
    world.put(RESOURCE_SLICES, fabric)
    for index in range(3):
        selector = {"kubernetes.io/hostname": f"node-{index}"}
        world.job(f"j{index}", nodeSelector=selector, resourceClaims=ONE)
    assert world.run().running() == {"j0": 1, "j1": 1}
    assert "1 device of class gpu, and none is free" in world.wait("j2").summary
    world.finish("j0")
    assert world.run().devices_of("j2-0") == ["fabric/a"]


def test_other_schedulers_claims_count_until_they_are_cleared(world):
    world.device_node("n", 2)
    theirs = world.allocate_elsewhere("theirs", "n", "gpu-0")
    world.allocate_elsewhere("for-later", "n", "gpu-1", pods=())
    world.job("j", resourceClaims=ONE)
    assert world.run(60).wait("j").cause is Cause.CLUSTER_FULL
    world.job("k", resourceClaims=named("for-later"))
    assert (world.run().log, world.running()) == (
        [("status", "for-later"), ("bind", "k-0")],
        {"k": 1},
    )
    world.patch(RESOURCE_CLAIMS, theirs, {"status": None})
    assert world.run().devices_of("j-0") == ["n/gpu-0"]


def test_a_claim_that_is_allocated_to_no_pod_is_cleared_once_its_node_is_gone(world):
    world.device_node("a", 1, cpu=1)
    world.device_node("b", 1, cpu=2)
    world.allocate_elsewhere("c", "a", "gpu-0", pods=())
    world.job("j", cpu=2, resourceClaims=named("c"))
    assert (world.run(60).log, world.bound()) == ([], {})
    world.remove(NODES, "a")
    assert world.run(5).bound() == {"j-0": "b"}


def test_a_taint_rule_keeps_pods_off_until_it_is_deleted(world):
    world.device_node("n", 1)
    spec = {"deviceSelector": {"driver": DRIVER}, "taint": TAINTED["taints"][0]}
    world.put(DEVICE_TAINT_RULES, {"metadata": {"name": "rule"}, "spec": spec})
    world.job("j", resourceClaims=ONE)
    assert "a taint that the request does not tolerate" in world.run().wait("j").summary
    world.remove(DEVICE_TAINT_RULES, "rule")
    assert world.run().running() == {"j": 1}


def test_a_queue_is_kept_within_its_capability():
    world = ClaimWorld(conf("capacity", without=["proportion"]))
    world.queue("default", capability={"deviceclass/gpu": 2})
    world.template("one")
    world.device_node("n", 4)
    for name in "abc":
        world.job(name, resourceClaims=ONE)
    assert (world.run().running(), world.wait("c").cause) == ({"a": 1, "b": 1}, Cause.QUEUE_LIMIT)
    world.finish("a")
    assert world.run().running() == {"b": 1, "c": 1}


def test_a_class_serves_an_extended_resource_where_no_device_plugin_does(world):
    fpga = "example.com/fpga"
    world.device_node("dra", 2)
    world.node("plugin")
    world.patch(NODES, world.objects[NODES]["plugin"], {"status": {"allocatable": {fpga: "2"}}})
    for name in "abc":
        world.job(name, cpu=1, limits={fpga: 2})
    assert world.run().bound() == {"a-0": "plugin"}
    world.device_class("gpu", extendedResourceName=fpga)
    assert world.run().bound() == {"a-0": "plugin", "b-0": "dra"}
    assert [kind for kind, _ in world.log] == ["bind", "create", "status", "status", "bind"]
    [mapping] = world.get("b-0").status.extended_resource_claim_status.request_mappings
    assert (mapping.container_name, mapping.request_name) == ("main", "container-0-request-1")
    world.restart()
    assert (world.run().devices_of("b-0"), world.charged()) == (
        ["dra/gpu-0", "dra/gpu-1"],
        {"deviceclass/gpu": 2},
    )
    world.finish("b")
    assert world.run().bound() == {"a-0": "plugin", "c-0": "dra"}


def test_every_class_serves_a_resource_of_its_own_name(world):
    world.device_node("n", 2)
    world.job("j", limits={"deviceclass.resource.kubernetes.io/gpu": 1}, resourceClaims=ONE)
    assert world.run().devices_of("j-0") == ["n/gpu-0", "n/gpu-1"]
