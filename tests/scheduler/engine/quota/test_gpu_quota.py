"""A queue's quota of whole GPUs, by model."""

import pytest

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.policy import GPU_QUOTA
from pyroclast.api.remedies import Action
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES, Stage, encode_stages
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from sandbox.nodes import builder
from scheduler.runtime.queue_use import QueueUse
from tests.e2e.harness.builders import template, vgpu
from tests.scheduler.engine.queueing.histories import MIG
from tests.scheduler.world import World, conf

ONLY_H100 = {"nvidia.com/use-gputype": "H100"}
PLAIN = {HAMI.number: 1}


def cluster(quota, protocol="volcano", configuration=None, cards=8):
    world = World(configuration)
    world.node("h", cards=cards, card_type="NVIDIA H100 80GB", card_memory=81920, protocol=protocol)
    world.node("a", cards=cards, card_type="NVIDIA A10", card_memory=24576, protocol=protocol)
    set_quota(world, quota)
    return world


def set_quota(world, quota, queue="default", **spec):
    world.queue(queue, annotations={GPU_QUOTA: quota} if quota else {}, **spec)


def use(world, queue="default"):
    cluster = world.engine.cluster
    return QueueUse().of(cluster, cluster.queues.by_name[queue]).gpus


def nodes_of(world, job=None):
    return "".join(sorted(world.bound(job).values()))


@pytest.mark.parametrize(
    ("protocol", "limits", "configuration"),
    [
        ("volcano", vgpu(), None),
        ("hami", PLAIN, None),
        ("nvidia", PLAIN, None),
        ("nvidia", PLAIN, {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": False}}),
    ],
)
def test_jobs_that_accept_any_model_use_up_each_quota_and_no_more(protocol, limits, configuration):
    world = cluster("H100=4,A10=2", protocol, configuration and conf(configuration))
    for index in range(9):
        world.job(f"j{index}", limits=limits)
    assert nodes_of(world.run(60)) == "aahhhh"
    assert use(world) == {"H100": 4, "A10": 2, "gpus": 6}
    for name in ("j6", "j8"):
        wait = world.fresh_wait(name)
        assert wait.cause is Cause.GPU_QUOTA
        assert not wait.needs_nodes
        assert "2 A10 GPUs (2 are taken) and 4 H100 GPUs (4 are taken)" in wait.summary
    world.restart()
    assert nodes_of(world.run(60)) == "aahhhh"
    world.finish("j0")
    assert nodes_of(world.run(5)) == "aahhhh"
    assert "j6" in world.running()


@pytest.mark.parametrize(
    ("limits", "fit"),
    [(vgpu(40960), 2), (vgpu(percent=50), 2), (vgpu(27306), 3), (vgpu(1000, cores=100), 1)],
    ids=["halves", "percent", "thirds", "all cores"],
)
def test_a_slice_counts_as_its_part_of_the_memory(limits, fit):
    world = cluster("H100=1")
    for index in range(5):
        world.job(f"j{index}", limits=limits, annotations=ONLY_H100)
    assert len(world.run(20).running()) == fit
    assert use(world) == {"H100": 1, "gpus": 1}


def test_the_reason_gives_whole_gpus_and_the_quota_that_would_do():
    world = cluster("H100=1")
    world.job("first", limits=vgpu(61440), annotations=ONLY_H100)
    world.run().job("second", limits=vgpu(40960), annotations=ONLY_H100)
    wait = world.run(5).fresh_wait("second")
    assert (
        wait.summary == "Queue default has a quota of 1 H100 GPU; 0.75 are taken, and it needs 0.5."
    )
    assert wait.advice.endswith("raise the GPU quota of queue default to 1.25 H100 GPUs.")
    set_quota(world, "H100=1.25")
    assert "second" in world.run().running()


def test_a_mig_instance_counts_by_its_size():
    world = World(devices=MIG)
    world.node(cards=2, card_type="A100", card_memory=8192, card_mode="mig")
    set_quota(world, "A100=0.5")
    for index in range(3):
        world.job(f"j{index}", limits=vgpu(100))
    assert len(world.run(20).running()) == 2


def test_replicas_are_parts_of_a_gpu_and_an_unlabelled_node_counts_only_in_all():
    world = World()
    labels = {PRODUCT_LABEL: "Tesla-T4-SHARED", "nvidia.com/gpu.replicas": "4"}
    world.node("shared", resources={HAMI.number: 16}, labels=labels)
    world.node("bare", resources={HAMI.number: 8})
    set_quota(world, "T4=1,gpus=3")
    world.job("sliced", 6, minimum=1, limits=PLAIN, nodeSelector=labels)
    world.run(5).job("whole", 6, minimum=1, limits=PLAIN)
    assert world.run(5).running() == {"sliced": 4, "whole": 2}
    assert use(world) == {"T4": 1, "gpus": 3}


def test_an_a10_quota_does_not_bind_an_a100_and_zero_forbids():
    world = World()
    world.node("big", cards=2, card_type="NVIDIA-A100")
    world.node("small", cards=2, card_type="NVIDIA-A10")
    set_quota(world, "A10=0")
    world.job("any", 4, minimum=1, limits=vgpu())
    world.job("a10", limits=vgpu(), nodeSelector={"kubernetes.io/hostname": "small"})
    assert nodes_of(world.run(5)) == "bigbig"
    assert world.fresh_wait("any").cause is Cause.GPU_QUOTA
    assert world.fresh_wait("a10").cause is Cause.OVER_GPU_QUOTA
    assert world.wait("a10").summary == "Queue default allows no A10 GPUs, and it needs 1."


def test_one_pod_takes_two_models_on_a_node_that_has_both():
    world, body = World(), builder.node("mixed", cards=6, card_type="H100")
    annotations = body["metadata"]["annotations"]
    annotations[names.VGPU_REGISTER] = annotations[names.VGPU_REGISTER].replace("H100", "A10", 3)
    world.put(NODES, body)
    set_quota(world, "H100=2,A10=1")
    world.job("three", limits=vgpu(cards=3))
    assert world.run().running() == {"three": 1}
    assert use(world) == {"H100": 2, "A10": 1, "gpus": 3}


def test_a_gang_spans_models_and_one_that_is_too_large_for_all_is_told_so():
    world = cluster("H100=4,A10=2")
    world.job("seven", 7, limits=vgpu())
    world.job("six", 6, limits=vgpu())
    assert nodes_of(world.run(20), "six") == "aahhhh"
    wait = world.fresh_wait("seven")
    assert wait.cause is Cause.OVER_GPU_QUOTA
    higher = wait.remedies[0]
    assert (higher.resource[-4:], higher.amount) in (("H100", 5 * 10**6), (" A10", 3 * 10**6))


@pytest.mark.parametrize("quota", ["H100=4,A10=1", "H100=1,A10=4"])
def test_a_small_pod_leaves_the_model_that_a_large_one_needs_whole(quota):
    world = cluster(quota)
    world.job("j", tasks={"a": (1, {"limits": vgpu()}), "b": (1, {"limits": vgpu(cards=4)})})
    assert world.run(5).running() == {"j": 2}


def test_slices_go_to_the_larger_gpus_if_only_there_they_fit_the_quota():
    world = cluster("gpus=0.6")
    world.job("j", 4, limits=vgpu(12288))
    assert nodes_of(world.run(5)) == "hhhh"


def test_a_parents_quota_holds_for_its_children_together_and_applies_to_running_work():
    world = cluster("")
    set_quota(world, "", "org")
    for name in "xy":
        set_quota(world, "", name, parent="org")
    world.job("old", 2, queue="x", limits=vgpu(), annotations=ONLY_H100)
    assert use(world.run(), "org") == {"gpus": 2}
    set_quota(world, "H100=3", "org")
    world.job("new", 2, queue="y", limits=vgpu(), annotations=ONLY_H100)
    assert world.run(5).fresh_wait("new").queue == "org"
    world.finish("old")
    assert world.run().running() == {"new": 2}


def test_a_job_whose_model_is_used_up_gets_no_pods_and_calls_no_autoscaler():
    world, options = cluster("H100=8"), {"limits": vgpu(), "annotations": ONLY_H100}
    world.job("full", 8, **options)
    first = encode_stages([Stage("", 1, parse(template(**options), PodTemplate))])
    world.run().job("described", group={"annotations": {FIRST_STAGE: first}}, **options)
    world.job("plain", cpu=2, **options)
    assert not world.run(60).pods("described")
    assert {world.fresh_wait(name).cause for name in ("described", "plain")} == {Cause.GPU_QUOTA}


def test_preemption_frees_the_quota_that_it_can_and_evicts_nobody_else():
    world = cluster("H100=1,A10=1", configuration=conf(actions="preempt"))
    world.job("high", priority=9, limits=vgpu(), annotations=ONLY_H100)
    world.run().job("low", limits=vgpu())
    world.job("cpu", cpu=1)
    world.run().job("middle", priority=5, limits=vgpu())
    assert world.run(20).running() == {"high": 1, "cpu": 1, "middle": 1}
    assert world.evicted() == ["low-0"]


@pytest.mark.parametrize(
    ("quota", "spec"), [("H100=2,A10=0", {}), ("", {"capability": {"volcano.sh/vgpu-number": 2}})]
)
def test_a_lower_priority_that_awaits_the_victims_does_not_delay_preemption(quota, spec):
    world = cluster("", configuration=conf(actions="enqueue, allocate, preempt"))
    set_quota(world, quota, **spec)
    world.job("low", 2, limits=vgpu())
    world.run(2).job("starving", limits=vgpu())
    world.run(60).job("high", priority=9, limits=vgpu())
    assert "high" in world.run(10).running()


def test_a_gang_gets_the_quota_reserved_while_small_jobs_keep_coming():
    world = cluster("H100=4,A10=0")
    for index in range(60):
        world.later(index * 10, lambda n=f"s{index}": world.job(n, limits=vgpu(), runs_for=35))
    gang = world.run(31).job("gang", 4, limits=vgpu(), runs_for=10)
    world.after_step = lambda: pytest.fail("over") if len(world.bound()) > 4 else None
    world.run(120)
    assert gang.finished


def test_a_later_stage_keeps_its_quota():
    world = cluster("H100=2,A10=0")
    later = encode_stages([Stage("last", 1, parse(template(limits=vgpu()), PodTemplate))])
    world.job("staged", limits=vgpu(), group={"annotations": {LATER_STAGES: later}})
    world.run().job("other", limits=vgpu())
    assert world.run(20).running() == {"staged": 1}
    assert "reserved for" in world.fresh_wait("other").summary


def test_waiting_is_not_advised_where_services_hold_the_quota():
    world = cluster("H100=1,A10=0")
    world.group("web")
    world.pod("web-0", group="web", limits=vgpu(), restartPolicy="Always")
    world.run().job("j", limits=vgpu())
    assert world.run(5).fresh_wait("j").remedies[0].action is Action.REMOVE_SERVICES


@pytest.mark.parametrize("others_are_full", [False, True])
def test_one_finished_job_does_not_retry_the_backlog(others_are_full):
    """If so, the A10s have no quota and are all in use, while H100s stand idle."""
    world = cluster("H100=2" if others_are_full else "H100=2,A10=8")
    world.queue("other")
    world.job("elsewhere", queue="other", cpu=1)
    for index in range(50):
        world.job(f"j{index}", cpu=f"{index + 1}m", limits=vgpu())
    attempts = world.run(25).engine.attempts
    world.finish("elsewhere")
    world.finish("j0")
    world.node("h", cards=8, card_type="NVIDIA H100 80GB", card_memory=81920, labels={"a": "b"})
    assert len(world.run(1).running()) == 10
    assert world.engine.attempts - attempts < 12


def test_a_node_of_a_model_without_quota_starts_a_waiting_job():
    world = cluster("H100=1,A10=0")
    world.job("first", limits=vgpu())
    world.run().job("second", limits=vgpu())
    world.run(5).node("t", cards=1, card_type="T4")
    assert nodes_of(world.run(), "second") == "t"
