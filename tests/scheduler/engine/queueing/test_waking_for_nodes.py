"""A group that found no nodes starts at the moment that a pod, a node or a volume lets it."""

import pytest

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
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
from tests.scheduler.plugins.network_topology import fabric
from tests.scheduler.plugins.placement import parts
from tests.scheduler.plugins.placement.parts import resident

WEB = {"app": "web"}


@pytest.mark.parametrize("request_", [{"cpu": 2}, {"limits": vgpu()}], ids=["cpu", "vgpu"])
def test_a_job_ends(request_):
    world = plain()
    world.node(cpu=2, cards=1)
    world.job("first", **request_)
    world.run().job("next", **request_)
    waits(world, "next")
    world.finish("first")
    assert starts(world, "next")


def test_another_schedulers_pod_ends():
    world = plain()
    world.node(cpu=1)
    other = resident(world, "other", "node-0", cpu=1)
    world.job("j", cpu=1)
    waits(world, "j", Cause.CLUSTER_FULL)
    world.end(other)
    assert starts(world, "j")


def test_one_ending_pod_starts_as_many_groups_as_fit():
    world = plain()
    world.node(cpu=3)
    other = resident(world, "other", "node-0", cpu=3)
    for name in "abcd":
        submit_pods(world, name, {"cpu": 1})
    world.run(SETTLED).end(other)
    assert world.run().running() == {"a": 1, "b": 1, "c": 1}


def test_a_node_is_freed_for_the_smaller_part_of_a_gang():
    world = plain()
    world.node("workers", cpu=2)
    world.node("head", cpu=1)
    other = resident(world, "other", "head", cpu=1)
    tasks = {"worker": (2, {"cpu": 1, **on("workers")}), "head": (1, {"cpu": 1, **on("head")})}
    world.job("j", tasks=tasks)
    waits(world, "j")
    world.end(other)
    assert starts(world, "j")


def test_a_node_is_added_for_the_smaller_part_of_a_gang():
    world = plain()
    world.node("workers", cpu=2)
    world.job("j", tasks={"worker": (2, {"cpu": 1}), "head": (1, on("head"))})
    waits(world, "j")
    world.node("head")
    assert starts(world, "j")


def test_a_running_gangs_further_pods_follow_one_by_one():
    world = plain()
    world.node(cpu=3)
    other = resident(world, "other", "node-0", cpu=2)
    world.job("j", 4, minimum=1, cpu=1)
    world.run(SETTLED).end(other)
    world.engine.step(world.now)
    assert len(world.engine.status("default/j").waiting) == 1


@pytest.mark.parametrize(
    ("before", "after", "pod"),
    [
        ({"cpu": 1}, {"cpu": 2}, {"cpu": 2}),
        ({}, {"labels": {"disk": "ssd"}}, {"nodeSelector": {"disk": "ssd"}}),
        ({"taints": ["broken=yes:NoSchedule"]}, {}, {"cpu": 1}),
        ({"cards": 1, "unhealthy": [0]}, {"cards": 1}, {"limits": vgpu(1000)}),
    ],
    ids=["grows", "gets a label", "loses a taint", "has its GPU repaired"],
)
def test_a_node_changes(before, after, pod):
    world = plain()
    world.node(**before)
    world.job("j", **pod)
    waits(world, "j")
    world.node(**after)
    assert starts(world, "j")


def test_a_node_is_added():
    world = plain()
    world.node(cpu=1)
    world.job("j", 2, cpu=1)
    waits(world, "j", Cause.NEVER_FITS)
    world.node("new", cpu=1)
    assert starts(world, "j")


def test_a_node_is_uncordoned():
    world = plain()
    world.node()
    cordon(world, "node-0")
    world.job("j", cpu=1)
    waits(world, "j")
    cordon(world, "node-0", unschedulable=False)
    assert starts(world, "j")


def test_a_pod_whose_device_annotation_is_unreadable_ends():
    world = plain()
    world.node(cards=2)
    garbled = {names.VGPU_ASSIGNED: "nonsense"}
    other = resident(world, "other", "node-0", limits=vgpu(1), annotations=garbled)
    world.job("j", limits=vgpu(1000))
    waits(world, "j")
    world.end(other)
    assert starts(world, "j")


def one_zone():
    """The group under test can use only `a0`, so what happens on `a1` frees nothing for it."""
    world = plain()
    for name in ("a0", "a1"):
        world.node(name, labels={"zone": "a"})
    return world


def test_a_pod_that_it_shuns_leaves_its_zone():
    world = one_zone()
    web = resident(world, "web", "a1", labels=WEB)
    world.job("j", affinity=parts.apart_from("web", "zone"), **on("a0"))
    waits(world, "j")
    world.end(web)
    assert starts(world, "j")


@pytest.mark.parametrize("ours", [False, True], ids=["another scheduler's", "ours"])
def test_a_pod_that_it_needs_comes_into_its_zone(ours):
    world = one_zone()
    world.job("j", affinity=parts.near("web", "zone"), **on("a0"))
    waits(world, "j")
    if ours:
        submit_pods(world, "web", {"labels": WEB, **on("a1")})
    else:
        resident(world, "web", "a1", labels=WEB)
    assert starts(world, "j")


@pytest.mark.parametrize(
    "change",
    [lambda world: world.delete("web"), lambda world: world.remove(NODES, "b")],
    ids=["a pod begins to terminate", "the empty zone goes"],
)
def test_the_skew_of_its_spread_falls(change):
    world = plain()
    world.node("a", labels={"zone": "a"})
    world.node("b", labels={"zone": "b"}, cpu=1)
    resident(world, "web", "a", labels=WEB)
    world.job("j", cpu=2, labels=WEB, topologySpreadConstraints=parts.spread("web"))
    waits(world, "j")
    change(world)
    assert starts(world, "j")


def test_a_hypernode_gains_a_node():
    world = fabric.fabric({"a0": 1, "a1": 1})
    fabric.close_job(world, "j", 2, fabric.hard(1))
    waits(world, "j")
    world.put(HYPER_NODES, fabric.hypernode("a1", 1, fabric.exact("nothing")))
    world.put(HYPER_NODES, fabric.hypernode("a0", 1, fabric.pattern("^a")))
    assert starts(world, "j")


def test_a_node_is_relabelled_into_a_hypernode():
    world = plain()
    for rack in "ab":
        world.node(rack, cpu=1, labels={"rack": rack})
        world.put(HYPER_NODES, fabric.hypernode(rack, 1, fabric.labelled({"rack": rack})))
    fabric.close_job(world, "j", 2, fabric.hard(1))
    waits(world, "j")
    world.node("b", cpu=1, labels={"rack": "a"})
    assert starts(world, "j")


def test_its_volume_claim_is_bound():
    world = plain()
    world.node()
    world.job("j", volumes=parts.mounts("data"))
    waits(world, "j", Cause.VOLUME)
    parts.volume(world, "disk")
    parts.claim(world, "data", bound_to="disk")
    assert starts(world, "j")


def test_the_idle_gpu_for_which_cpu_was_kept_is_taken():
    gpu = "nvidia.com/gpu"
    kept = {"enable": True, "resources": gpu, "resourceProportion": {f"{gpu}.cpu": 4}}
    world = plain({"name": "resource-strategy-fit", "arguments": {"proportional": kept}})
    world.node(cpu=4, memory="64Gi", resources={gpu: 1})
    world.job("j", cpu=2)
    waits(world, "j")
    world.job("training", cpu=1, limits={gpu: 1})
    assert starts(world, "j")


def test_its_last_pod_is_created():
    world = plain()
    world.node()
    submit_pods(world, "j", {"cpu": 1}, minimum=2)
    waits(world, "j", Cause.MISSING_PODS)
    world.pod("j-1", group="j", cpu=1)
    assert starts(world, "j")


def test_its_podgroup_is_created():
    world = plain()
    world.node()
    world.pod("j-0", group="j", cpu=1)
    waits(world, "j", Cause.MISSING_GROUP)
    world.group("j")
    assert starts(world, "j")


def test_its_minimum_is_lowered():
    world = plain()
    world.node(cpu=1)
    submit_pods(world, "j", {"cpu": 1}, {"cpu": 1})
    waits(world, "j", Cause.NEVER_FITS)
    edit_group(world, "j", min_member=1)
    assert starts(world, "j")


def test_the_pod_that_stood_first_in_its_fifo_queue_is_deleted():
    world = plain()
    world.node(cpu=2)
    running(world, "old", "node-0")
    world.queue("default", dequeueStrategy="fifo")
    submit_pods(world, "first", {"cpu": 2})
    submit_pods(world, "j", {"cpu": 1})
    waits(world, "j", Cause.IN_LINE)
    world.remove(PODS, "first-0")
    assert starts(world, "j")
