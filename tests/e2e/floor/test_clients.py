"""The clients' preconditions and errors, quantities and events, against the real API server."""

import itertools

import pytest

from pyroclast.api.core import CONFIG_MAPS, NODES
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.quantity import QuantityError, parse_quantity
from pyroclast.kube.errors import AlreadyExistsError, ApiError, ConflictError, KubeError
from pyroclast.kube.events import Recorder
from tests.e2e.harness import builders
from tests.e2e.harness.waiting import soon

NUMBERS = ["0", "1", "+1", "007", "1.", ".5", "0.1", "1.5", "1.0000000001", "6.999"]
SUFFIXES = ["", *"numkMGTPE", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E3", "e+2", "e-3", "e-12"]
SPELLINGS = [number + suffix for number, suffix in itertools.product(NUMBERS, SUFFIXES)]
PATCHES = {
    "merge": {"metadata": {"labels": {"v": "2"}}},
    "strategic-merge": {"metadata": {"labels": {"v": "2"}}},
    "json": [{"op": "add", "path": "/metadata/labels", "value": {"v": "2"}}],
}


def canonical(cluster, quantities):
    """What the API server makes of each quantity."""
    wanted = {f"hugepages-{index + 1}": each for index, each in enumerate(quantities)}
    body = {"metadata": {"name": "probe"}, "status": {"capacity": wanted}}
    stored = cluster.create(body, NODES, dryRun="All").status.capacity
    return [stored[name] for name in wanted]


def test_every_spelling_has_the_value_that_kubernetes_gives_it(cluster):
    spellings = [*SPELLINGS, "8Ei", "1000Ei", " 2Gi ", 3, 0.25, 1e3]
    # A resource list rounds up to a thousandth.
    ours = [-(-parse_quantity(each) * 1000 // 1) for each in spellings]
    theirs = [parse_quantity(each) * 1000 for each in canonical(cluster, spellings)]
    assert dict(zip(spellings, ours, strict=True)) == dict(zip(spellings, theirs, strict=True))


def test_what_kubernetes_refuses_is_no_quantity_here_nor_in_a_crd(cluster):
    def group(quantities):
        resources = {f"r{index}": each for index, each in enumerate(quantities)}
        return cluster.create(builders.pod_group("g", minResources=resources), dryRun="All")

    assert len(group([*SPELLINGS, 3]).spec.min_resources) == len(SPELLINGS) + 1
    for text in ["", "1K", "1ki", "1GB", "1 Gi", "1.2.3", "1e", "1e1.5", "0x10", "1_0", "\u0661"]:
        with pytest.raises(ApiError, match=r"quantit|suffix"):
            canonical(cluster, [text])
        with pytest.raises(ApiError, match=r"spec\.minResources\.r0"):
            group([text])
        with pytest.raises(QuantityError):
            parse_quantity(text)


@pytest.mark.parametrize("kind", PATCHES)
async def test_a_patch_reaches_only_the_object_and_version_meant(cluster, client, kind):
    first = cluster.create({"metadata": {"name": "a"}}, CONFIG_MAPS)
    patched = await client.patch(CONFIG_MAPS, first, PATCHES[kind], kind=kind, unchanged=True)
    assert patched.metadata.labels == {"v": "2"}
    with pytest.raises(ConflictError):
        await client.patch(CONFIG_MAPS, first, PATCHES[kind], kind=kind, unchanged=True)

    assert await client.delete(CONFIG_MAPS, first)
    second = cluster.create({"metadata": {"name": "a"}}, CONFIG_MAPS)

    with pytest.raises(ConflictError):
        await client.patch(CONFIG_MAPS, first, PATCHES[kind], kind=kind)
    assert not await client.delete(CONFIG_MAPS, first)
    assert not cluster.client.delete(CONFIG_MAPS, first)
    assert await client.get(CONFIG_MAPS, cluster.namespace, "a") == second


def test_a_replaced_pod_or_group_is_not_patched(cluster):
    status = {"status": {"phase": "Failed"}}
    for resource, body, sub in (
        (PODS, builders.pod("p", schedulerName="nobody"), "status"),
        (POD_GROUPS, builders.pod_group("g"), ""),
    ):
        first = cluster.create(body)
        cluster.client.delete(resource, first)
        cluster.create(body)
        with pytest.raises(ConflictError):
            cluster.client.patch(resource, first, status, sub=sub)


async def test_refusals_are_typed_and_name_the_field(cluster, client):
    body = {"metadata": {"namespace": cluster.namespace, "name": "a"}}
    await client.create(CONFIG_MAPS, body)

    assert await client.get(CONFIG_MAPS, cluster.namespace, "b") is None
    with pytest.raises(AlreadyExistsError):
        await client.create(CONFIG_MAPS, body)
    with pytest.raises(ApiError) as refusal:
        await client.create(CONFIG_MAPS, {"metadata": body["metadata"] | {"name": "No Good"}})
    assert [cause["field"] for cause in refusal.value.causes] == ["metadata.name"]


async def test_a_replica_without_the_lease_reads_but_does_not_write(cluster, client):
    made = cluster.create({"metadata": {"name": "a"}}, CONFIG_MAPS)
    client.may_write = lambda: False

    with pytest.raises(KubeError, match="does not hold the lease"):
        await client.delete(CONFIG_MAPS, made)
    assert await client.get(CONFIG_MAPS, cluster.namespace, "a") == made


async def test_repeated_events_become_one_with_a_count(cluster, client, spawn):
    about = cluster.create({"metadata": {"name": "a"}}, CONFIG_MAPS)
    recorder = Recorder(client, "test", repeat_every=0.1)

    def stored():
        return sorted((e.reason, e.type, e.count, len(e.message)) for e in cluster.events("a"))

    for _ in range(50):
        recorder.warning(CONFIG_MAPS, about, "Again", "same")
    recorder.normal(CONFIG_MAPS, about, "Long", "x" * 5000)
    spawn(recorder.run())
    await soon(stored, [("Again", "Warning", 50, 4), ("Long", "Normal", 1, 1024)])

    recorder.warning(CONFIG_MAPS, about, "Again", "same")
    await soon(stored, [("Again", "Warning", 51, 4), ("Long", "Normal", 1, 1024)])


async def test_a_flood_of_events_is_bounded(cluster, client, spawn):
    about = cluster.create({"metadata": {"name": "a"}}, CONFIG_MAPS)
    recorder = Recorder(client, "test", capacity=3)

    for number in range(1000):
        recorder.normal(CONFIG_MAPS, about, "Flood", str(number))
    spawn(recorder.run())

    await soon(lambda: sorted(event.message for event in cluster.events("a")), ["0", "1", "2"])
