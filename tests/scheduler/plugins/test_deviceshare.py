"""The GPU policies, as seen in where pods land."""

import numpy as np
import pytest

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.gpus.annotations import USE_MODELS, decode_assignment
from scheduler.arrays import one_row
from scheduler.config.arguments import ConfigurationError
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World, conf

GPU = "nvidia.com/gpu"


def with_policy(name):
    return World(conf({"name": "deviceshare", "arguments": {"deviceshare.SchedulePolicy": name}}))


def start(world, name, **options):
    """The node on which a job of one pod lands."""
    world.job(name, **options)
    return world.run().bound(name)[f"{name}-0"]


def card_of(world, name):
    return decode_assignment(world.get(f"{name}-0").metadata.annotations[names.VGPU_ASSIGNED])[0][0]


def teach(world, **options):
    """Show the policy some pods, which another scheduler has yet to place."""
    for _ in range(16):
        world.pod(f"seen-{len(world.pods())}", schedulerName="another", **options)


def occupy(world, node, card, memory, cores=0):
    annotations = {names.VGPU_ASSIGNED: f"GPU-{node}-{card},NVIDIA,{memory},{cores}:"}
    limits = vgpu(memory, cores=cores or None)
    world.pod(f"on-{node}-{card}", nodeName=node, limits=limits, annotations=annotations)


@pytest.mark.parametrize(("policy", "cards"), [("", 1), ("binpack", 1), ("spread", 4)])
def test_small_slices_share_a_gpu_unless_they_are_to_spread(policy, cards):
    world = with_policy(policy)
    world.nodes(2, cards=2)
    for index in range(4):
        start(world, f"job{index}", cpu=2, limits=vgpu(2000))
    assert len({card_of(world, f"job{index}").uuid for index in range(4)}) == cards


def test_an_unknown_policy_is_refused_with_the_choices():
    with pytest.raises(ConfigurationError, match="dense, binpack, spread"):
        with_policy("tight")


@pytest.mark.parametrize(("policy", "card"), [("dense", 1), ("binpack", 0)])
def test_the_gap_that_a_common_shape_needs_is_kept(policy, card):
    world = with_policy(policy)
    world.node(cards=2, card_memory=1000)
    occupy(world, "node-0", 0, 500)
    occupy(world, "node-0", 1, 300)
    teach(world, limits=vgpu(500))
    start(world, "small", limits=vgpu(200))
    assert card_of(world, "small").uuid == f"GPU-node-0-{card}"


def test_cores_leave_gaps_as_memory_does():
    world = World()
    world.node(cards=2, card_memory=1000)
    occupy(world, "node-0", 0, 20, cores=50)
    occupy(world, "node-0", 1, 10, cores=30)
    teach(world, limits=vgpu(10, cores=50))
    start(world, "small", limits=vgpu(10, cores=20))
    assert card_of(world, "small").uuid == "GPU-node-0-1"


@pytest.mark.parametrize(
    ("node", "limits", "configuration"),
    [
        pytest.param({"cards": 4}, vgpu(), None, id="volcano"),
        pytest.param({"cards": 4, "protocol": "hami"}, {GPU: 1}, None, id="hami"),
        pytest.param({"resources": {GPU: 4}}, {GPU: 1}, None, id="no ledger"),
        pytest.param(
            {"resources": {GPU: 4}},
            {GPU: 1},
            conf({"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": False}}),
            id="sharing off",
        ),
    ],
)
def test_single_gpus_fill_one_node_and_leave_the_others_whole(node, limits, configuration):
    world = World(configuration)
    world.nodes(3, **node)
    assert len({start(world, f"job{index}", cpu=7, limits=limits) for index in range(4)}) == 1


@pytest.mark.parametrize("resource", ["cpu", "memory"])
@pytest.mark.parametrize(
    ("node", "limits"),
    [({"cards": 2}, vgpu()), ({"resources": {GPU: 2}}, {GPU: 1})],
    ids=["ledger", "no ledger"],
)
def test_a_pod_without_gpus_keeps_off_what_gpus_need(resource, node, limits):
    world = World()
    world.node("lean", **{resource: 16}, **node)
    world.node("rich", **{resource: 64}, **node)
    teach(world, limits=limits, **{resource: 8})
    assert start(world, "plain", **{resource: 6}) == "rich"


def test_a_pod_without_gpus_prefers_a_node_without_them():
    world = World()
    world.node("with", cpu=128, cards=1)
    world.node("without", cpu=8)
    assert start(world, "plain", cpu=4) == "without"


@pytest.mark.parametrize("wanted", ["A100", "T4"])
@pytest.mark.parametrize("by_label", [False, True], ids=["by type", "by label"])
def test_a_model_that_others_insist_on_is_left_to_them(wanted, by_label):
    world = World()
    for model in ("A100", "T4"):
        world.node(model.lower(), cards=1, card_type=f"NVIDIA-{model}", labels={"model": model})
    choice = (
        {"nodeSelector": {"model": wanted}} if by_label else {"annotations": {USE_MODELS: wanted}}
    )
    teach(world, limits=vgpu(), **choice)
    assert start(world, "any", limits=vgpu()) != wanted.lower()


def test_a_stated_preference_beats_packing():
    world = World()
    world.node("tight", cards=1)
    world.node("liked", cards=8, labels={"liked": "yes"})
    occupy(world, "tight", 0, 12000)
    teach(world, limits=vgpu(cards=8))
    term = {"matchExpressions": [{"key": "liked", "operator": "Exists"}]}
    preferred = [{"weight": 1, "preference": term}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    assert start(world, "indifferent", limits=vgpu(2000)) == "tight"
    assert start(world, "choosy", limits=vgpu(2000), affinity=affinity) == "liked"


def test_nodes_that_come_and_change_later_are_taken_in():
    world = World()
    world.node("first", cards=1, card_type="NVIDIA-A100")
    teach(world, limits=vgpu(), annotations={USE_MODELS: "A100"})
    start(world, "early", limits=vgpu())
    world.nodes(12, cards=2, card_type="NVIDIA-A100")
    start(world, "later", cpu=1)
    world.remove(NODES, "node-7")
    world.node("node-7", cards=2, card_type="NVIDIA-T4")
    assert start(world, "any", limits=vgpu()) == "node-7"


def policy_of(world):
    return next(k.policy for k in world.engine.cluster.device_kinds if hasattr(k, "policy"))


def test_a_cluster_without_gpus_gets_no_scores():
    world = World()
    world.nodes(2)
    start(world, "plain", cpu=1)
    (member,) = world.engine.cluster.members.values()
    assert policy_of(world).score_shape(member.shape, np.arange(2)) is None


@pytest.mark.filterwarnings("error")
def test_scores_are_in_range_and_the_same_one_by_one_as_all_at_once():
    world = World()
    kinds = [{"cards": 4}, {"cards": 2, "card_memory": 40000}, {"resources": {GPU: 2}}, {}]
    kinds += [{"cards": 2, "protocol": "hami"}, {"cards": 3, "unhealthy": [1], "card_slots": 1}]
    for index in range(48):
        world.node(f"node-{index}", **kinds[index % len(kinds)])
    asks = [vgpu(3000), vgpu(percent=40, cores=30), vgpu(cards=2), vgpu(10, cores=100), {GPU: 1}]
    asks += [{}, vgpu(2**40), {GPU: 2**60}]
    for index in range(24):
        world.job(f"job{index}", cpu=index % 5, limits=asks[index % len(asks)])
    cluster, policy = world.run().engine.cluster, policy_of(world)
    rows = np.arange(48)
    for shape in {member.shape for member in cluster.members.values() if member.bound}:
        together = policy.score_shape(shape, rows)
        alone = [policy.score_shape(shape, one_row(row)) for row in range(48)]
        assert together == pytest.approx(alone, abs=2e-3)
        assert ((together > 0) & (together < 150)).all()
