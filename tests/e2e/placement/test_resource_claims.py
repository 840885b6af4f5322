"""Pods with resourceClaims, on the real API server and with the real claim controller."""

from pyroclast.api.job import JOBS
from pyroclast.api.meta import rfc3339
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import Verdict
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS
from tests.e2e.harness.builders import job, pod, task
from tests.e2e.harness.claims import Claims
from tests.scheduler.claim_world import from_template, named
from tests.scheduler.devices.dra.allocator.objects import DRIVER, device, request


def reason(cluster, name):
    group = cluster.group_of(name)
    told = group and group.verdict(Verdict.UNSCHEDULABLE)
    return f"{told.reason}: {told.message}" if told else ""


def test_gangs_get_devices_and_the_next_gets_them_once_their_claims_are_cleared(cluster):
    claims = Claims(cluster)
    sizes = {"small": "40Gi", "large-0": "80Gi", "large-1": "80Gi"}
    claims.add_node("a", [device(n, capacity={"memory": size}) for n, size in sizes.items()])
    large = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('60Gi')) >= 0"
    claims.template("large", request("gpu", large))
    claims.template("bad", request("gpu", f"device.attributes['{DRIVER}'].nothing == 1"))
    claims.claim("shared")

    cluster.create(job("bad", task(resourceClaims=from_template("bad"))))
    both = from_template("large") + named("shared")
    cluster.create(job("first", task(replicas=2, resourceClaims=both)))
    cluster.await_phase(JOBS, "first", "Running")
    assert claims.devices() == ["a/large-0", "a/large-1", "a/small"]
    shared = cluster.get(RESOURCE_CLAIMS, "shared")
    assert (len(shared.status.reserved_for), shared.metadata.finalizers) == (2, [FINALIZER])

    cluster.create(job("next", task(resourceClaims=from_template("large"))))
    cluster.eventually(lambda: "of class gpu, and none is free" in reason(cluster, "next"))
    cluster.eventually(lambda: "fails on device" in reason(cluster, "bad"))
    freed = claims.devices(claims.of("first-main-1")[:1])
    cluster.finish("first-main-1")
    cluster.await_phase(JOBS, "next", "Running")
    assert claims.devices(claims.of("next-main-0")) == freed


def test_shares_binding_conditions_and_extended_resources(cluster):
    claims = Claims(cluster, gated=True)
    memory = {
        "value": "10Gi",
        "requestPolicy": {"default": "2Gi", "validRange": {"min": "2Gi", "step": "2Gi"}},
    }
    slow = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"]}
    shared = {"allowMultipleAllocations": True, **slow}
    claims.add_node(
        "a", [device("plain"), device("shared", capacity={"memory": memory}, more=shared)]
    )
    claims.template("part", request("gpu", capacity={"requests": {"memory": "3Gi"}}))

    cluster.create(job("parts", task(replicas=2, resourceClaims=from_template("part"))))
    cluster.eventually(lambda: reason(cluster, "parts").startswith("AwaitingDevices"))
    cluster.eventually(claims.devices, ["a/shared"] * 2)
    for each in cluster.list(RESOURCE_CLAIMS):
        assert not any(member.spec.node_name for member in cluster.pods("parts"))
        [result] = each.status.allocation.devices.results
        assert result.consumed_capacity == {"memory": "4Gi"}
        condition = {"type": "Attached", "status": "True", "reason": "Done", "message": ""}
        status = {"driver": DRIVER, "pool": "a", "device": "shared", "shareID": result.share_id}
        status["conditions"] = [condition | {"lastTransitionTime": rfc3339(0)}]
        cluster.client.patch(RESOURCE_CLAIMS, each, {"status": {"devices": [status]}}, sub="status")
    cluster.await_phase(JOBS, "parts", "Running")

    cluster.create(pod("extended", limits={"example.com/gpu": 1}))
    cluster.eventually(lambda: cluster.get(PODS, "extended").spec.node_name, "a")
    assert claims.devices(claims.of("extended")) == ["a/plain"]
