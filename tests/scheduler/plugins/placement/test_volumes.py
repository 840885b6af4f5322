import pytest
from msgspec.structs import replace

from pyroclast.api import storage
from pyroclast.api.meta import OwnerReference, moment, parse
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Bind, Release
from tests.scheduler.plugins.placement.parts import (
    DRIVER,
    claim,
    csi_node,
    mounts,
    nodes_of,
    resident,
    storage_class,
    told,
    volume,
    zoned,
)


def written(world):
    """For each patch that went before a bind: its object, and the claim or node that it names."""
    patches = [patch for bind in world.decided(Bind) for patch in bind.first]
    assert all(patch.unchanged for patch in patches)
    return sorted(
        (patch.target.metadata.name, patch.body["spec"]["claimRef"]["name"])
        if patch.resource is storage.VOLUMES
        else (
            patch.target.metadata.name,
            patch.body["metadata"]["annotations"][storage.SELECTED_NODE],
        )
        for patch in patches
    )


def job_with_a_claim_each(world, name, *claims, **options):
    tasks = {each: (1, {"volumes": mounts(each), **options}) for each in claims}
    world.job(name, tasks=tasks)


@pytest.fixture
def world():
    world = zoned("a", "a", "b", cpu=4)
    storage_class(world)
    storage_class(world, "dynamic", DRIVER)
    storage_class(world, "immediate", DRIVER, volumeBindingMode="Immediate")
    return world


def terminating(world):
    made = claim(world, "data", "dynamic")
    deleted = replace(made.metadata, deletion_timestamp=moment(world.now))
    world.put(storage.VOLUME_CLAIMS, replace(made, metadata=deleted))


@pytest.mark.parametrize(
    ("arrange", "fault"),
    [
        (lambda world: None, "does not exist"),
        (terminating, "is being deleted"),
        (lambda world: claim(world, "data", "immediate"), "is not bound yet"),
        (lambda world: claim(world, "data", "typo"), "is not bound, and whose StorageClass typo"),
        (lambda world: claim(world, "data", bound_to="gone"), "has lost its volume gone"),
    ],
    ids=["missing", "terminating", "unbound", "unknown class", "lost"],
)
def test_a_pod_waits_for_an_unusable_pvc_and_starts_once_it_is_bound(world, arrange, fault):
    arrange(world)
    world.job("j", volumes=mounts("data"))
    assert f"needs PersistentVolumeClaim data, which {fault}" in told(world, "j")
    assert world.wait("j").cause is Cause.VOLUME
    volume(world, "pv", "b2")
    claim(world, "data", bound_to="pv")
    assert nodes_of(world, "j") == ["b2"]
    assert written(world) == []


def test_a_pod_waits_for_the_pvc_of_its_ephemeral_volume(world):
    world.job("j", volumes=[{"name": "scratch", "ephemeral": {}}])
    assert "j-0-scratch, which has not been made" in told(world, "j")
    made = claim(world, "j-0-scratch", "dynamic")
    assert nodes_of(world, "j") == []
    owners = [parse(PODS.owner_reference(world.get("j-0")), OwnerReference)]
    owned = replace(made.metadata, owner_references=owners)
    world.put(storage.VOLUME_CLAIMS, replace(made, metadata=owned))
    (node,) = nodes_of(world, "j")
    assert written(world) == [("j-0-scratch", node)]


def test_the_pods_of_a_gang_get_a_volume_each_and_the_smallest_that_will_do(world):
    volume(world, "large", "a0", size="50Gi")
    volume(world, "small", "a0", size="2Gi")
    volume(world, "middling", "a0", size="5Gi")
    volume(world, "tiny", "a0", size="1Mi")
    job_with_a_claim_each(world, "j", *(claim(world, name).metadata.name for name in "xy"))
    assert nodes_of(world, "j") == ["a0", "a0"]
    assert written(world) == [("middling", "y"), ("small", "x")]


def test_a_gang_that_is_a_volume_short_books_none(world):
    volume(world, "only", "a1")
    for name in "xyz":
        claim(world, name)
    job_with_a_claim_each(world, "two", "x", "y")
    assert "3 without a volume for claim y" in told(world, "two")
    job_with_a_claim_each(world, "one", "z")
    assert nodes_of(world, "one") == ["a1"]
    assert written(world) == [("only", "z")]


def test_a_booking_outlasts_a_change_of_its_node(world):
    volume(world, "first", "a0")
    job_with_a_claim_each(world, "early", claim(world, "x").metadata.name)
    world.run()
    volume(world, "second", "a0", size="1Gi")
    world.node("a0", labels={"zone": "c"})
    job_with_a_claim_each(world, "late", claim(world, "y").metadata.name)
    world.run()
    assert written(world) == [("first", "x"), ("second", "y")]


def test_a_volume_that_another_scheduler_took_is_not_chosen_again(world):
    volume(world, "first", "a0", size="1Gi")
    volume(world, "second", "a0")
    claim(world, "x")
    world.failing_binds["j-0"] = 1
    world.job("j", volumes=mounts("x"))
    world.run()
    volume(world, "first", "a0", claimRef={"namespace": "default", "name": "theirs"})
    assert nodes_of(world.run(30), "j") == ["a0"]
    assert written(world) == [("first", "x"), ("second", "x")]


def test_a_gang_tied_to_a_node_each_is_not_called_impossible(world):
    resident(world, "hog", "a1", cpu=4)
    for node in ("a0", "a1"):
        claim(world, node, bound_to=volume(world, node, node).key)
    job_with_a_claim_each(world, "j", "a0", "a1", cpu=4)
    assert not world.run(2).wait("j").cause.standing
    world.end(world.get("hog"))
    assert nodes_of(world, "j") == ["a0", "a1"]


def test_a_new_volume_is_asked_for_once_within_the_allowed_topologies(world):
    zones = [{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}]
    storage_class(world, "dynamic", DRIVER, allowedTopologies=zones)
    claim(world, "data", "dynamic")
    world.job("j", 2, cpu=1, volumes=mounts("data"))
    assert nodes_of(world, "j") == ["b2", "b2"]
    assert written(world) == [("data", "b2")]


@pytest.mark.parametrize(
    ("mode", "keys", "pods", "starts"),
    [
        ("ReadWriteMany", [], 3, True),
        ("ReadWriteMany", ["zone"], 2, True),
        ("ReadWriteMany", ["zone"], 3, False),
        ("ReadWriteOnce", [], 2, False),
    ],
)
def test_a_gang_shares_a_new_volume_as_far_as_it_will_reach(world, mode, keys, pods, starts):
    for node in ("a0", "a1", "b2"):
        csi_node(world, node, topologyKeys=keys)
    claim(world, "data", "dynamic", mode=mode)
    world.job("j", pods, cpu=4, volumes=mounts("data"))
    assert nodes_of(world, "j") == ["a0", "a1", "b2"][: pods * starts]


def test_a_pod_is_replaced_when_its_volume_cannot_be_made_on_its_node(world):
    claim(world, "data", "dynamic")
    world.job("j", volumes=mounts("data"))
    (node,) = nodes_of(world, "j")
    claim(world, "data", "dynamic", annotations={storage.SELECTED_NODE: node})
    world.run()
    claim(world, "data", "dynamic")
    world.run(60)
    (release,) = world.decided(Release)
    assert release.reason == f"the volume of claim data cannot be made on {node}"
    assert len(written(world)) == 2
    assert world.running() == {"j": 1}


def test_a_read_write_once_pod_pvc_serves_one_pod_at_a_time(world):
    claim(world, "data", bound_to=volume(world, "pv").key, mode="ReadWriteOncePod")
    world.job("first", volumes=mounts("data"))
    world.job("second", volumes=mounts("data"))
    assert "another pod has the ReadWriteOncePod claim data" in told(world, "second")
    world.finish("first")
    assert world.run().running() == {"second": 1}


def test_a_gang_respects_attach_limits_and_starts_when_one_is_raised(world):
    for node in ("a0", "a1", "b2"):
        csi_node(world, node, allocatable={"count": int(node != "b2")})
    job_with_a_claim_each(world, "j", *(claim(world, n, "dynamic").metadata.name for n in "xyz"))
    assert f"3 at the limit of attached {DRIVER} volumes" in told(world, "j")
    csi_node(world, "a1", allocatable={"count": 2})
    assert nodes_of(world, "j") == ["a0", "a1", "a1"]


def test_a_volume_counts_until_it_is_detached_and_once_only(world):
    csi_node(world, "a0", allocatable={"count": 1})
    for name in ("old", "new"):
        claim(world, name, bound_to=volume(world, name, "a0").key)
    spec = {"attacher": DRIVER, "nodeName": "a0", "source": {"persistentVolumeName": "old"}}
    world.put(storage.VOLUME_ATTACHMENTS, {"metadata": {"name": "attached"}, "spec": spec})
    world.job("new", volumes=mounts("new"))
    world.job("old", volumes=mounts("old"))
    assert world.run().running() == {"old": 1}
    world.finish("old")
    assert world.run().running() == {}
    world.remove(storage.VOLUME_ATTACHMENTS, "attached")
    assert world.run().running() == {"new": 1}
