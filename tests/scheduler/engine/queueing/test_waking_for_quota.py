"""A group that a queue or a promise held back starts at the moment that this ends."""

import pytest

from pyroclast.api import names
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import MAX_RUNNING_JOBS
from pyroclast.api.waits import Cause
from scheduler.engine.quota.quota import KEPT_FOR
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.queueing.scenes import (
    SETTLED,
    cordon,
    edit_group,
    on,
    plain,
    running,
    starts,
    submit_pods,
    waits,
)
from tests.scheduler.plugins.placement.parts import REQUIRED, near, resident


@pytest.fixture(params=["before admission", "with pods"])
def submit(request):
    """Submits the group `j`, of one pod that can use only the node `own`."""

    def submit(world, cpu=1, queue="a"):
        if request.param == "with pods":
            submit_pods(world, "j", {"cpu": cpu, **on("own")}, queue=queue)
        else:
            world.job("j", cpu=cpu, queue=queue, **on("own"))

    return submit


def family(*plugins, cpu=8, capability=None, **settings):
    world = plain(*plugins, **settings)
    world.node("own", cpu=cpu)
    world.node("other", cpu=cpu)
    world.queue("parent", capability={"cpu": capability} if capability else {})
    for name in "ab":
        world.queue(name, parent="parent")
    return world


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.end(world.get("old-0")),
        lambda world: edit_group(world, "old", min_resources={}),
        lambda world: edit_group(world, "old", queue="default"),
        lambda world: world.remove(POD_GROUPS, "old"),
        lambda world: world.delete("old-0"),
        lambda world: world.queue("parent", capability={"cpu": 3}),
    ],
    ids=[
        "a pod ends",
        "minResources are lowered",
        "a group moves to another queue",
        "a PodGroup is deleted",
        "a gang stops being charged its minResources",
        "the capability is raised",
    ],
)
def test_quota_comes_free_under_its_parent(submit, change):
    world = family("capacity", capability=2, without=["proportion"])
    running(world, "old", "other", queue="b", minResources={"cpu": 2})
    submit(world)
    waits(world, "j", Cause.QUEUE_LIMIT)
    change(world)
    assert starts(world, "j")


def test_its_queue_may_run_another_job(submit):
    world = family()
    world.queue("a", parent="parent", annotations={MAX_RUNNING_JOBS: "1"})
    running(world, "old", "other", queue="a")
    submit(world)
    waits(world, "j", Cause.QUEUE_LIMIT)
    world.finish("old")
    assert starts(world, "j")


@pytest.mark.parametrize("queue", ["q", "parent"])
@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ({"state": "Closed"}, Cause.QUEUE_CLOSED),
        ({"capability": {"cpu": 1}}, Cause.OVER_CAPABILITY),
    ],
    ids=["opened", "enlarged"],
)
def test_a_queue_on_its_path_is_changed(submit, queue, before, cause):
    world, place = family(), {"parent": "parent"} if queue == "q" else {}
    world.queue("q", parent="parent")
    world.queue(queue, **place, **before)
    submit(world, cpu=2, queue="q")
    waits(world, "j", cause)
    world.queue(queue, **place)
    assert starts(world, "j")


def test_its_queue_is_created(submit):
    world = family()
    submit(world, queue="new")
    waits(world, "j", Cause.QUEUE_UNUSABLE)
    world.queue("new")
    assert starts(world, "j")


def test_its_queue_is_allowed_onto_its_node():
    world = plain("nodegroup")
    world.node(labels={NODE_GROUP: "blue"})
    world.queue("default", affinity={"nodeGroupAffinity": {REQUIRED: ["green"]}})
    world.job("j", cpu=1)
    waits(world, "j")
    world.queue("default", affinity={"nodeGroupAffinity": {REQUIRED: ["blue"]}})
    assert starts(world, "j")


@pytest.mark.parametrize("capability", [None, 16], ids=["the cluster", "a parent's capability"])
def test_a_siblings_guarantee_is_lowered(submit, capability):
    world = family(capability=capability)
    world.queue("b", parent="parent", guarantee={"resource": {"cpu": 15}})
    submit(world, cpu=2)
    waits(world, "j")
    world.queue("b", parent="parent", guarantee={"resource": {"cpu": 1}})
    assert starts(world, "j")


def test_a_borrower_of_a_guarantee_becomes_evictable():
    world = family(cpu=2, actions="reclaim")
    world.queue("b", parent="parent", guarantee={"resource": {"cpu": 2}})
    protected = {"annotations": {names.PREEMPTABLE: "false"}}
    world.pod("gated", group="old", schedulingGates=[{"name": "later"}], **protected)
    running(world, "old", "other", "other")
    submit_pods(world, "j", {"cpu": 1, **on("own")}, **protected)
    waits(world, "j", Cause.PROMISED)
    world.remove(PODS, "gated")
    assert starts(world, "j")


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.remove(POD_GROUPS, "rival"),
        lambda world: world.queue("a", parent="parent", weight=9),
        lambda world: world.node("more", cpu=8),
    ],
    ids=["a rival withdraws", "its weight is raised", "the cluster grows"],
)
def test_its_strict_share_grows(submit, change):
    world = family(cpu=4, strictShares=True)
    running(world, "old", "other", "other", queue="a")
    submit_pods(world, "rival", *[{"cpu": 2, **on("other")}] * 2, queue="b")
    submit(world.run(), cpu=3)
    waits(world, "j", Cause.QUEUE_LIMIT)
    change(world)
    assert starts(world, "j")


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.end(world.get("small")),
        lambda world: world.node("more", cpu=1),
        lambda world: edit_group(world, "driver", min_resources={}),
    ],
    ids=["a pod ends elsewhere", "a node is added", "the promise is withdrawn"],
)
def test_what_is_promised_to_a_running_group_leaves_enough(change):
    world = family("capacity", without=["proportion"])
    resident(world, "small", "other", cpu=1)
    running(world, "driver", "other", queue="a", minResources={"cpu": 15})
    submit_pods(world, "j", {"cpu": 1, **on("own")}, queue="a")
    waits(world, "j", Cause.PROMISED)
    change(world)
    assert starts(world, "j")


def test_it_may_borrow_an_idle_guarantee_once_a_promise_leaves_enough():
    world = family("capacity", without=["proportion"], actions="reclaim")
    world.queue("a", parent="parent", deserved={"cpu": 1})
    world.queue("b", parent="parent", deserved={"cpu": 1}, guarantee={"resource": {"cpu": 1}})
    small = resident(world, "small", "other", cpu=1)
    running(world, "driver", "other", queue="a", minResources={"cpu": 15})
    submit_pods(world, "j", {"cpu": 1, **on("own")}, queue="a")
    waits(world, "j", Cause.PROMISED)
    world.end(small)
    assert starts(world, "j")


def test_its_own_guarantee_comes_free():
    world = family(cpu=2)
    world.queue("a", parent="parent", guarantee={"resource": {"cpu": 1}})
    running(world, "old", "other", queue="a")
    world.queue("b", parent="parent", guarantee={"resource": {"cpu": 4}})
    submit_pods(world, "j", {"cpu": 1}, queue="a")
    waits(world, "j", Cause.PROMISED)
    world.finish("old")
    assert starts(world, "j")


def test_a_guarantee_leaves_it_the_cordoned_node_that_it_tolerates():
    world = family(cpu=2)
    cordon(world, "own")
    world.queue("b", parent="parent", guarantee={"resource": {"cpu": 3}})
    submit_pods(world, "j", {"cpu": 1, "tolerations": [{"operator": "Exists"}], **on("own")})
    waits(world, "j", Cause.PROMISED)
    world.queue("b", parent="parent", guarantee={"resource": {"cpu": 2}})
    assert starts(world, "j")


def test_a_node_is_added_for_min_resources_beyond_the_cluster():
    world = family()
    submit_pods(world, "j", {"cpu": 1, **on("own")}, minResources={"cpu": 17})
    waits(world, "j", Cause.NEVER_FITS)
    world.node("more", cpu=1)
    assert starts(world, "j")


@pytest.mark.parametrize("capability", [None, 16], ids=["the cluster", "a parent's capability"])
class TestAnotherQueuesMissingPods:
    def test_become_overdue(self, submit, capability):
        world = family(capability=capability)
        running(world, "driver", "other", queue="b", minResources={"cpu": 16})
        submit(world.run(SETTLED))
        assert starts(world, "j", after=KEPT_FOR - SETTLED)

    def test_have_held_it_for_long_enough(self, submit, capability):
        world = family(capability=capability)
        running(world, "driver", "other", queue="b", minResources={"cpu": 16})
        submit(world)
        world.run(60).finish("driver")
        world.remove(POD_GROUPS, "driver")
        running(world, "next", "other", queue="b", minResources={"cpu": 16})
        assert starts(world, "j", after=KEPT_FOR - 60)

    def test_yield_once_its_share_grows(self, capability):
        world = family("capacity", capability=capability, without=["proportion"])
        world.queue("a", parent="parent", deserved={"cpu": 1})
        running(world, "old", "other", queue="a")
        running(world, "driver", "other", queue="b", minResources={"cpu": 15})
        submit_pods(world, "j", {"cpu": 1, **on("own")}, queue="a")
        waits(world, "j", seconds=3 * KEPT_FOR)
        world.queue("a", parent="parent", deserved={"cpu": 2})
        assert starts(world, "j")

    def test_yield_once_a_rival_for_its_share_withdraws(self, capability):
        world = family(capability=capability)
        world.queue("c", parent="parent", weight=9)
        running(world, "old", *["other"] * 4, queue="a")
        running(world, "driver", "other", queue="b", minResources={"cpu": 12})
        submit_pods(world, "rival", {"cpu": 7, **on("other")}, {"cpu": 5}, queue="c")
        submit_pods(world.run(2 * KEPT_FOR), "j", {"cpu": 1, **on("own")}, queue="a")
        waits(world, "j")
        world.remove(POD_GROUPS, "rival")
        assert starts(world, "j")


@pytest.mark.parametrize("change", ["freed", "uncordoned"])
def test_a_gpu_comes_free_that_is_small_enough_for_its_quota(change):
    world = plain()
    world.node("large", cards=1, card_memory=16000)
    small = {"name": "small", "cards": 1, "card_memory": 8000, "cpu": 1}
    world.node(**small, taints=["repair=yes:NoSchedule"] if change == "uncordoned" else [])
    other = resident(world, "other", "small", cpu=int(change == "freed"))
    world.queue("default", capability={names.VGPU_MEMORY: 10000})
    submit_pods(world, "j", {"cpu": 1, "limits": vgpu()})
    waits(world, "j")
    if change == "freed":
        world.end(other)
    else:
        world.node(**small)
    assert starts(world, "j")


@pytest.mark.parametrize("change", ["freed", "added"])
def test_a_node_comes_free_for_a_further_pod_behind_one_that_exceeds_its_quota(change):
    world = plain()
    world.node("other", cpu=8)
    world.queue("default", capability={"cpu": 4})
    if change == "freed":
        world.node("own", cpu=1)
        resident(world, "blocker", "own", cpu=1)
    running(world, "j", "other")
    world.pod("j-1", group="j", cpu=4)
    world.pod("j-2", group="j", cpu=1, **on("own"))
    assert world.run(SETTLED).running() == {"j": 1}
    if change == "freed":
        world.end(world.get("blocker"))
    else:
        world.node("own", cpu=1)
    assert world.run().running() == {"j": 2}


def test_the_pod_comes_that_a_further_pod_needs_behind_one_that_exceeds_its_quota():
    world = plain("capacity", without=["proportion"])
    world.node()
    world.queue("default", capability={"cpu": 4})
    running(world, "j", "node-0")
    world.pod("j-1", group="j", cpu=4)
    world.pod("j-2", group="j", cpu=1, affinity=near("web"))
    assert world.run(SETTLED).running() == {"j": 1}
    resident(world, "web", "node-0", labels={"app": "web"})
    assert world.run().running() == {"j": 2}


def test_a_smaller_gpu_brings_its_min_resources_within_its_quota():
    world = plain()
    world.node("large", cards=1, card_memory=16000)
    world.queue("default", capability={names.VGPU_MEMORY: 10000})
    world.job("j", limits=vgpu())
    waits(world, "j", Cause.OVER_CAPABILITY)
    world.node("small", cards=1, card_memory=8000)
    assert starts(world, "j")


def test_its_strict_share_grows_because_another_schedulers_pod_ends():
    world = family(cpu=2, strictShares=True)
    other = resident(world, "other", "other", cpu=2)
    submit_pods(world, "rival", {"cpu": 2, **on("other")}, queue="b")
    submit_pods(world.run(), "j", {"cpu": 2, **on("own")}, queue="a")
    waits(world, "j", Cause.QUEUE_LIMIT)
    world.end(other)
    assert starts(world, "j")
