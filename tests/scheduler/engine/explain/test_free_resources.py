"""What a reason says that a pod needs and that is free, above all of GPUs."""

import pytest

from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from scheduler.devices.vgpu.settings import DeviceConfig
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.explain.scenes import H100, actions
from tests.scheduler.world import World


def test_further_pods_that_find_no_node_say_so():
    world = World()
    world.node(cpu=2)
    world.job("j", 3, minimum=1, cpu=1)
    assert world.run().wait("j").summary == (
        "It has 2 pods running, and 1 more waits. Its next pod needs 1 CPU, and none is free."
    )


@pytest.mark.parametrize(
    ("taken", "wanted", "cause", "words"),
    [
        (vgpu(), vgpu(), Cause.CLUSTER_FULL, "1 empty H100, and none is empty."),
        (vgpu(), vgpu(4096), Cause.CLUSTER_FULL, "4 GiB of GPU memory, and every GPU that suits"),
        (vgpu(100, cores=100), vgpu(4096), Cause.CLUSTER_FULL, "4 GiB of GPU memory, and every"),
        (vgpu(42960), vgpu(), Cause.CLUSTER_FULL, "1 empty H100, and none is empty."),
        (vgpu(100, cores=60), vgpu(), Cause.FRAGMENTED, "1 empty H100, and none is empty."),
        (vgpu(100, cores=90), vgpu(1, cores=30), Cause.CLUSTER_FULL, "30% of a GPU's cores, and"),
    ],
)
def test_only_the_gpus_that_suit_a_pod_count_as_free(taken, wanted, cause, words):
    world = World()
    world.node("new", cards=2, **H100)
    world.node("old", cards=8)
    model = {"nvidia.com/use-gputype": "H100"}
    world.job("running", 2, limits=taken, annotations=model)
    world.run().job("j", limits=wanted, annotations=model)

    wait = world.run().wait("j")

    assert wait.cause is cause
    assert wait.summary.startswith(f"It needs {words}")


@pytest.mark.parametrize(
    "node", [{"cards": 1, "protocol": "hami"}, {"resources": {HAMI.number: 1}}]
)
def test_whole_gpus_that_are_all_taken(node):
    world = World()
    world.node("gpu", **node)
    world.node("cpu")
    world.job("running", limits={HAMI.number: 1})
    world.run().job("j", limits={HAMI.number: 1})
    assert world.run().wait("j").cause is Cause.CLUSTER_FULL


def test_only_the_nodes_that_suit_a_pod_count_as_free():
    world = World()
    world.node("a", cpu=2, labels={"zone": "a"})
    world.node("b", cpu=64)
    for name in ("running", "j"):
        world.run().job(name, cpu=2, nodeSelector={"zone": "a"})
    summary = "It needs 2 CPUs, and none is free on the nodes that suit it."
    assert world.run().wait("j").summary == summary


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"limits": vgpu("4Gi")}, "more than 1 PiB of GPU memory on one GPU"),
        ({"limits": vgpu(1, cards=100)}, "100 GPUs on one node"),
        ({"memory": "7Ei"}, "more than 1 PiB of memory on one node"),
    ],
)
def test_a_number_that_the_scheduler_has_capped_is_not_shown(template, words):
    world = World()
    world.node(cards=1)
    world.job("j", **template)
    assert world.run().wait("j").summary.startswith(f"It needs {words}")


def test_gpu_memory_is_shown_in_its_true_size_and_advised_in_its_units():
    world = World(devices=DeviceConfig(gpu_memory_factor=8))
    world.node(cards=1, card_memory=2048)
    world.job("j", limits=vgpu(4096))
    wait = world.run().wait("j")
    assert "32 GiB of GPU memory on one GPU, and the largest has 16 GiB" in wait.summary
    assert "16 GiB of GPU memory (volcano.sh/vgpu-memory: 2048)" in wait.advice


def test_work_that_has_nowhere_to_go_is_not_to_be_moved():
    world = World()
    world.node(cards=2)
    world.job("running", 2, limits=vgpu(12000))
    world.run().job("waiting", limits=vgpu(8000))
    wait = world.run().wait("waiting")
    assert (wait.cause, Action.MOVE_WORK in actions(wait)) == (Cause.FRAGMENTED, False)


def test_gpu_memory_with_a_unit_is_told_how_to_write_it():
    world = World()
    world.node(cards=1)
    world.job("slip", limits=vgpu("4Gi"))
    world.job("large", limits=vgpu(100_000))
    assert "is a number of MiB: for 4Gi, write 4096" in world.run().wait("slip").summary
    assert "4Gi" not in world.wait("large").summary
