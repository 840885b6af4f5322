"""Bills for GPUs that pods have through ResourceClaims."""

import random

import pytest

from controllers.usage import packing
from pyroclast.api.meta import parse, to_json
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.resource_claims import ResourceClaim
from pyroclast.api.resource_slices import ResourceSlice
from pyroclast.usage import record
from pyroclast.usage.periods import Unit
from pyroclast.usage.tables import summed
from tests.controllers.usage.test_meter import T, group, meter, pod
from tests.e2e.harness import builders
from tests.scheduler.devices.dra.allocator import mig

SLICES = [parse(each, ResourceSlice) for each in mig.slices("n", 2)]
A100 = "A100-SXM4-40GB"
OTHER = parse(
    builders.pod_group("other", 1, queue="r") | {"metadata": {"name": "other", "namespace": "a"}},
    PodGroup,
)
NAMED = [{"name": "gpu", "resourceClaimName": "c"}]
MADE = {"resourceClaimStatuses": NAMED}


def claim(pods, *devices, driver=mig.NVIDIA):
    results = [{"driver": driver, "pool": "n", "device": each} for each in devices]
    status = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "uid": each} for each in pods],
    }
    metadata = {"name": "c", "namespace": "a", "uid": "claim"}
    return parse({"metadata": metadata, "status": status}, ResourceClaim)


def with_status(plain, **status):
    body = to_json(plain)
    return parse(body | {"status": body["status"] | status}, Pod)


def billed(counted, figure=0):
    table = summed(counted.ledger.periods[Unit.MONTH].values())
    return {
        (key.queue, key.model): round(row[figure], 3) for key, row in table.items() if row[figure]
    }


def test_a_templates_claim_is_billed_by_model_though_it_is_seen_late_and_is_gone_by_the_end():
    counted, payers = meter(group(), *SLICES)
    counted.observe(with_status(pod("p", 10), **MADE), T + 11)
    payers.changed(None, held := claim(["p"], "gpu-0", "gpu-1-mig-3g20gb-0"), T + 12)
    payers.changed(held, None, T + 30)
    counted.observe(with_status(pod("p", 10, 30), **MADE), T + 31)
    assert billed(counted) == {("q", A100): 30}
    assert billed(counted, 1) == {("q", A100): 20}


def restarted(counted, *known):
    checkpoint = counted.checkpoint(0)
    checkpoint.latest = packing.batch_of(counted.ledger, 0, {})
    stored = parse(record.body(packing.packed_checkpoint(checkpoint)), record.Stored)
    return meter(*known, last=record.decode(stored, record.Checkpoint))[0]


@pytest.mark.parametrize("restarts", [1, 2])
def test_a_claim_from_before_a_checkpoint_is_billed_though_its_pod_ran_with_no_leader(restarts):
    counted, _ = meter(group(), *SLICES, claim(["p"], "gpu-0"))
    for _ in range(restarts):
        counted = restarted(counted, group(), *SLICES)
    counted.observe(with_status(pod("p", 10, 30), **MADE), T + 31)
    assert billed(counted) == {("q", A100): 20}
    assert counted.checkpoint(0).reserved == []


def test_a_claim_whose_pod_never_runs_leaves_the_checkpoint():
    counted, _ = meter(group(), *SLICES, claim(["p"], "gpu-0"))
    counted = restarted(counted, group(), *SLICES)
    counted.advance(T + 3600)
    assert counted.checkpoint(0).reserved == []


def test_a_new_leader_corrects_a_charge_that_was_made_before_the_claim_was_seen():
    counted, _ = meter(group(), *SLICES)
    counted.observe(with_status(pod("p", 10), **MADE), T + 11)
    counted.advance(T + 12)
    counted = restarted(counted, group(), *SLICES, claim(["p"], "gpu-0"))
    counted.observe(with_status(pod("p", 10, 30), **MADE), T + 31)
    assert billed(counted) == {("q", A100): 20}


def test_an_extended_resource_that_a_claim_serves_is_billed_once():
    counted, _ = meter(group(), *SLICES, claim(["p"], "gpu-0", "gpu-1"))
    body = to_json(pod("p", 10, 20))
    body["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] = 2
    mappings = [{"resourceName": "nvidia.com/gpu"}]
    status = {"resourceClaimName": "c", "requestMappings": mappings}
    counted.observe(with_status(parse(body, Pod), extendedResourceClaimStatus=status), T + 21)
    assert billed(counted) == {("q", A100): 20}


def test_other_devices_are_not_billed():
    counted, _ = meter(group(), claim(["p"], "channel-0", driver="compute-domain.nvidia.com"))
    counted.observe(pod("p", 10, 20, resourceClaims=NAMED), T + 21)
    assert (billed(counted), billed(counted, 1)) == ({}, {("q", ""): 10})


def test_an_evicted_pod_loses_only_the_time_for_which_it_paid_for_a_shared_claim():
    counted, _ = meter(group(), OTHER, *SLICES, claim(["p", "o"], "gpu-0"))
    counted.observe(pod("o", 5, 20, group="other", resourceClaims=NAMED), T + 21)
    counted.observe(pod("p", 10, 50, phase="Failed", evicted=49, resourceClaims=NAMED), T + 51)
    assert billed(counted) == {("r", A100): 15, ("q", A100): 30}
    assert billed(counted, 3) == {("q", A100): 30}


@pytest.mark.parametrize("seed", range(10))
def test_a_shared_claim_is_billed_once_whenever_its_pods_are_seen_and_across_restarts(seed):
    chance, runs = random.Random(seed), {}
    for at, start in enumerate(sorted(chance.sample(range(1, 5000), 14))):
        runs[f"p{at}"] = start, start + chance.randrange(1, 1200), chance.choice(["g", "other"])
    known = group(), OTHER, *SLICES, claim(runs, "gpu-0")
    seen = [(start + chance.randrange(4), name, None) for name, (start, _, _) in runs.items()]
    seen += [(end + chance.randrange(4, 60), name, end) for name, (_, end, _) in runs.items()]
    counted, _ = meter(*known)
    for now, name, end in sorted(seen, key=lambda each: each[0]):
        start, _, own = runs[name]
        counted.observe(pod(name, start, end, group=own, resourceClaims=NAMED), T + now)
        counted.advance(T + now)
        if chance.random() < 0.4:
            counted = restarted(counted, *known)
    counted.advance(T + 9000)
    expected = {}
    for second in range(7000):
        if payer := next((own for start, end, own in runs.values() if start <= second < end), None):
            key = {"g": "q", "other": "r"}[payer], A100
            expected[key] = expected.get(key, 0) + 1
    assert billed(counted) == expected
    assert not counted.running
    assert counted.checkpoint(0).claims == {}
