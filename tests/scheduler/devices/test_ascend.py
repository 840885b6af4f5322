"""Ascend vNPU in HAMi's mode."""

import json

import pytest

from pyroclast.api.waits import Cause
from pyroclast.gpus.ascend import MODE, NODE_HAS_SOFT, REGISTER_PREFIX
from scheduler.devices.vgpu.settings import read_device_config
from scheduler.engine.decisions import Notice
from tests.scheduler.devices.test_gpu_share import containers, switched
from tests.scheduler.world import World

NPU, BIG = "huawei.com/Ascend310P", "huawei.com/Ascend910B3"
NODE = {"protocol": "ascend", "card_type": "Ascend310P", "card_memory": 21527, "card_slots": 7}
BIG_NODE = NODE | {"card_type": "Ascend910B3", "card_memory": 65536, "cards": 8}
CHIPS = f"""
  - commonWord: Ascend910B3
    resourceName: {BIG}
    resourceMemoryName: {BIG}-memory
    memoryAllocatable: 65536
    templates: [{{name: half, memory: 32768}}, {{name: quarter, memory: 16384}}]
"""
SOFT = {MODE: "hami-core"}


def npu(memory=None, cards=1, cores=None):
    limits = {NPU: cards, f"{NPU}-memory": memory, f"{NPU}-core": cores}
    return {name: value for name, value in limits.items() if value}


def ascend(cards=1, *, settings="", actions="", **node):
    world = World(switched("AscendHAMiVNPUEnable", actions=actions), read_device_config(settings))
    world.node(**NODE | {"cards": cards} | node)
    return world


def runtime(world, pod, key=NPU):
    return json.loads(world.get(pod).metadata.annotations[key])


@pytest.mark.parametrize(
    ("asked", "given", "template"),
    [(4000, 6144, "vir02"), (3072, 3072, "vir01"), (24000, 21527, None), (None, 21527, None)],
)
def test_memory_is_rounded_up_to_a_template_or_to_the_whole_card(asked, given, template):
    world = ascend()
    world.job("j", limits=npu(asked))
    written = world.run(1).get("j-0").metadata.annotations
    entry = f"NPU-node-0-0,Ascend310P,{given},0:;"
    assert written["hami.io/Ascend310P-devices-allocated"] == entry
    assert written["hami.io/Ascend310P-devices-to-allocate"] == entry
    assert (written["hami.io/vgpu-node"], written["predicate-time"]) == ("node-0", "1800000000")
    assert runtime(world, "j-0") == [
        {"UUID": "NPU-node-0-0"} | ({"temp": template} if template else {})
    ]
    assert world.engine.cluster.groups["default/j"].used[f"{NPU}-memory"] == given


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (
            {"limits": npu(30000)},
            "29.3 GiB of NPU memory on one NPU, and the largest has 21.02 GiB",
        ),
        ({"limits": npu(4000, cards=2)}, "must take them whole"),
        ({"limits": npu(cards=3)}, "3 NPUs on one node, and no node has more than 2"),
        ({"containers": containers(*[npu(1)] * 3)}, "3 NPUs on one node"),
        ({"limits": npu(1), "annotations": SOFT}, "an NPU of the type, id and mode"),
        ({"limits": npu(1, cores=101), "annotations": SOFT}, "an NPU has 100"),
    ],
)
def test_a_pod_that_no_card_could_serve_waits_and_says_why(template, words):
    world = ascend(2)
    world.job("j", **template)
    assert not world.run(1).bound()
    assert words in world.wait("j").summary


def test_every_containers_card_is_its_own_and_is_counted_after_a_restart():
    world = ascend(2)
    world.job("pair", containers=containers({}, npu(3000), npu(12000)))
    assert len({card["UUID"] for card in runtime(world.run(1), "pair-0")}) == 2
    world.restart()
    world.job("more", 2, minimum=1, limits=npu(12000))
    world.job("whole", limits=npu())
    assert world.run(1).running() == {"pair": 1, "more": 1}
    assert "1 empty Ascend310P, and none is empty" in world.fresh_wait("whole").summary


@pytest.mark.parametrize(
    "how", [{"annotations": {NODE_HAS_SOFT: "true"}}, {"settings": "vnpus: {hamiVnpuCore: true}"}]
)
def test_hami_core_skips_rounding_and_counts_cores(how):
    world = ascend(**how)
    world.node("hard", cards=1, annotations={NODE_HAS_SOFT: "false"}, **NODE)
    world.job("j", 3, minimum=1, limits=npu(4000, cores=40), annotations=SOFT)
    assert list(world.run(1).bound().values()) == ["node-0"] * 2
    assert runtime(world, "j-0") == [{"UUID": "NPU-node-0-0", "memory": 4000, "core": 40}]


def test_health_and_a_pods_choice_of_cards_are_heeded():
    world = ascend(4, unhealthy=[0])
    world.job(
        "not",
        3,
        minimum=1,
        limits=npu(),
        annotations={"hami.io/no-use-Ascend310P-uuid": "NPU-node-0-1, NPU-node-0-2"},
    )
    world.job("only", limits=npu(), annotations={"hami.io/use-Ascend310P-uuid": "NPU-node-0-2"})
    cards = {pod: runtime(world, pod)[0]["UUID"][-1] for pod in world.run(1).bound()}
    assert cards == {"not-0": "3", "only-0": "2"}


@pytest.mark.parametrize("settings", [f"vnpus:{CHIPS}", f"vnpus:\n configs:{CHIPS}"])
def test_several_cards_are_taken_from_one_network(settings):
    world = ascend(settings=settings, **BIG_NODE, unhealthy=[0, 1, 4, 5])
    world.node("linked", **BIG_NODE, unhealthy=[0])
    for name, number in (("three", 3), ("four", 4)):
        world.job(name, limits={BIG: number})
        assert world.run(1).bound(name) == {f"{name}-0": "linked"}
    assert [card["UUID"][-1] for card in runtime(world, "four-0", BIG)] == list("4567")
    world.job("slice", limits={BIG: 1, f"{BIG}-memory": 100})
    assert runtime(world.run(1), "slice-0", BIG)[0]["temp"] == "quarter"


def test_a_queue_pays_for_the_template_and_preemption_frees_a_card():
    world = ascend(actions="preempt")
    world.queue("default", capability={f"{NPU}-memory": "13000"})
    world.job("low", 3, minimum=1, limits=npu(4000))
    assert world.run(1).running() == {"low": 2}
    world.job("high", limits=npu(12000), priority=9)
    assert world.run(10).running() == {"high": 1}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"annotations": {f"{REGISTER_PREFIX}Ascend310P": "[{"}}, "BadDeviceAnnotation"),
        ({"settings": f"vnpus:{CHIPS}"}, "UnknownDeviceResource"),
        ({"settings": "vnpus: [{commonWord: 7}]"}, "UnknownDeviceResource"),
    ],
)
def test_cards_that_cannot_be_understood_are_out_of_use_and_gpus_are_not(options, reason):
    world = ascend(**options)
    world.node("gpus", cards=1)
    world.job("npu", limits=npu())
    world.job("gpu", limits={"volcano.sh/vgpu-number": 1})
    assert world.run(1).running() == {"gpu": 1}
    assert reason in [each.reason for each in world.decided(Notice)]
    assert world.wait("npu").cause in (Cause.NEVER_FITS, Cause.UNSUPPORTED)
