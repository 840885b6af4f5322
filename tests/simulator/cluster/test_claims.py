"""Dynamic resource allocation in snapshots and simulations."""

import json

import pytest

from pyroclast.api import names
from pyroclast.api.meta import rfc3339
from pyroclast.api.policy import GPU_QUOTA
from pyroclast.api.resource_claims import FINALIZER
from pyroclast.api.resource_slices import API_VERSION
from sandbox.nodes.builder import node, published
from sandbox.nodes.dra import DRIVER
from simulator.errors import InputError
from simulator.input.changes import Changes, changed
from simulator.run import simulate
from tests.e2e.harness.builders import template
from tests.scheduler.claim_world import from_template, named
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import claim, request
from tests.scheduler.world import conf
from tests.simulator.input.test_snapshot import NOW, SECRET, running, stored, taken
from tests.simulator.runs import (
    EVICTING,
    job,
    later,
    priority,
    queue,
    run,
    runs,
    scenario,
    thing,
    work,
)

CLASS = published(node("any", cards=1, protocol="dra"))[0]


def gpu_node(name, cards):
    body = node(name, cards=cards, protocol="dra")
    return body, published(body)[1]


def asks(name, *selectors, **fields):
    spec = {"spec": claim(request("gpu", *selectors, **{"of": DRIVER, **fields}))}
    return thing(API_VERSION, "ResourceClaimTemplate", name, spec=spec)


def claiming(name, template_name, replicas=1, **options):
    return job(name, replicas, resourceClaims=from_template(template_name), **options)


def test_devices_pass_from_job_to_job_however_they_are_asked_for():
    shared = thing(API_VERSION, "ResourceClaim", "ours", spec=asks("", count=2)["spec"]["spec"])
    result = run(
        CLASS,
        *gpu_node("node-0", 2),
        asks("one"),
        shared,
        claiming("gang", "one", 2, run_for="10s"),
        job("sharers", 3, after="1s", run_for="10s", resourceClaims=named("ours")),
        job("extended", after="2s", run_for="10s", limits={"nvidia.com/gpu": 2}),
        claiming("early", "late", after="3s", run_for="10s"),
        later(asks("late"), "30s"),
        claiming("large", "one", 3),
    )
    assert runs(result) == {
        "gang": [(0, 10)],
        "sharers": [(10, 20)],
        "extended": [(20, 30)],
        "early": [(30, 40)],
        "large": [],
    }
    cards = [each.cards for each in work(result, "gang").placements.values()]
    assert cards == [[f"{DRIVER}/node-0/gpu-0"], [f"{DRIVER}/node-0/gpu-1"]]
    assert (result.cards, result.use["claimed GPUs"], result.fragmentation) == (2, 7 / 8, 1 / 8)
    assert list(result.use) == ["claimed GPUs", "cpu", "memory"]
    assert sum(row["gpuHours"] for row in result.usage) == pytest.approx(70 / 3600, abs=1e-3)


def test_a_driver_meets_binding_conditions_and_an_evicted_pod_gets_a_new_claim():
    body, devices = gpu_node("node-0", 1)
    devices["spec"]["devices"][0] |= {
        "bindingConditions": ["Up"],
        "bindingFailureConditions": ["Down"],
    }
    low = claiming("low", "one", run_for="20s")
    high = claiming("high", "one", after="5s", run_for="10s", spec={"priorityClassName": "high"})
    given = CLASS, body, devices, asks("one"), priority("high", 9), low, high
    assert runs(run(*given, configuration=EVICTING)) == {
        "low": [(0, 5), (15, 35)],
        "high": [(5, 15)],
    }


def test_partitions_count_as_their_part_of_a_card_on_a_node_and_on_its_copy():
    kind = {"apiVersion": API_VERSION, "kind": "ResourceSlice"}
    halves = asks("half", mig.profile("3g.20gb"), of="mig.nvidia.com")
    given = scenario(
        node("node-0"),
        *(kind | each for each in mig.slices("node-0", 1)),
        thing(API_VERSION, "DeviceClass", "mig.nvidia.com", spec=mig.CLASSES["mig.nvidia.com"]),
        halves,
        *(claiming(f"job-{at}", "half", run_for="10s") for at in range(3)),
    )
    results = simulate(given), simulate(changed(given, Changes(nodes=["1"])))
    figures = [(each.cards, each.duration, each.use["claimed GPUs"]) for each in results]
    assert figures == [(1, 20, 0.75), (2, 10, 0.75)]
    assert list(results[0].use) == ["claimed GPUs", "cpu", "memory"]


def test_a_snapshot_keeps_who_holds_which_device_and_no_parameters():
    config = [{"opaque": {"driver": DRIVER, "parameters": {"token": SECRET}}}]
    body, devices = gpu_node("node-0", 1)
    devices["spec"]["devices"][0]["attributes"] |= {
        n: {"int": 1} for n in ("message", "annotations")
    }
    wanted = asks("one", f"device.attributes['{DRIVER}'].message == 1")
    wanted["spec"]["spec"]["devices"]["config"] = config
    wanted["spec"]["metadata"] = {"annotations": {"token": SECRET}}
    device = {"driver": DRIVER, "pool": "node-0", "device": "gpu-0"}
    held = thing(API_VERSION, "ResourceClaim", "held", spec=wanted["spec"]["spec"])
    held["metadata"]["finalizers"] = [FINALIZER]
    held["status"] = {
        "allocation": {"devices": {"results": [{"request": "gpu", **device}], "config": config}},
        "reservedFor": [{"resource": "pods", "name": "first", "uid": "uid-first"}],
        "devices": [device | {"data": {"token": SECRET}, "conditions": [{"message": SECRET}]}],
    }
    for each in (configured := CLASS | {"spec": CLASS["spec"] | {"config": config}}, devices):
        born = {"uid": each["kind"], "creationTimestamp": rfc3339(NOW)}
        each["metadata"] = each["metadata"] | born
    holder = running("first", 400, run_for="10m", resourceClaims=named("held"))
    snapshot = taken(stored(body), configured, devices, stored(wanted), stored(held), holder)

    assert SECRET not in json.dumps(snapshot)
    base = scenario(snapshot, claiming("next", "one", run_for="10s"))
    assert work(simulate(base), "next").runs == [(200, 210)]
    assert work(simulate(changed(base, Changes(nodes=["1"]))), "next").runs == [(0, 10)]


def test_a_pod_with_a_claim_is_moved_out_of_a_large_jobs_way():
    pods = template(
        schedulerName=names.SCHEDULER_NAME,
        restartPolicy="Always",
        resourceClaims=from_template("one"),
    )
    result = run(
        CLASS,
        *gpu_node("node-0", 2),
        *(later(each, "10s") for each in gpu_node("spare", 1)),
        asks("one"),
        asks("two", count=2),
        thing("apps/v1", "Deployment", "small", spec={"replicas": 1, "template": pods}),
        claiming("train", "two", after="1m", run_for="1h"),
        configuration=conf(actions="consolidate"),
        until=600,
    )
    assert (work(result, "train").started, work(result, "small").evictions) == (90, 1)
    assert work(result, "small").placements["small-0"].cards == [f"{DRIVER}/spare/gpu-0"]


def test_a_quota_knows_the_models_that_drivers_publish():
    team = queue("team")
    team["metadata"]["annotations"] = {GPU_QUOTA: "T4=1,H100=1"}
    jobs = (claiming(name, "one", run_for="10s", spec={"queue": "team"}) for name in "ab")
    result = run(CLASS, *gpu_node("node-0", 2), asks("one"), team, *jobs)
    assert runs(result) == {"a": [(0, 10)], "b": [(10, 20)]}
    assert result.notes == [f"Queue team: {GPU_QUOTA}: no node has a GPU of model H100"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"apiVersion": "resource.k8s.io/v1beta1"}, "apiVersion: must be"),
        ({"spec": {"driver": DRIVER, "pool": {"name": "a"}}}, "spec.pool.resourceSliceCount"),
        ({"spec": {}}, "spec.driver"),
    ],
)
def test_a_slice_that_would_be_misread_is_refused(change, field):
    with pytest.raises(InputError, match=f"ResourceSlice node-0-{DRIVER}: {field}"):
        scenario(gpu_node("node-0", 1)[1] | change)
