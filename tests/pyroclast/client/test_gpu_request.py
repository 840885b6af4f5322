"""How `run` asks each device plugin for GPUs."""

import pytest

from pyroclast.api.gpu_pools import GpuPool, GpuResources, PluginKind
from pyroclast.client.errors import InvalidError
from pyroclast.client.gpu_request import gpu_request
from pyroclast.client.options import RunOptions, gpu_wish
from pyroclast.gpus.annotations import AVOID_MODELS, HAMI, USE_MODELS, VOLCANO
from pyroclast.gpus.pools import resources_of
from tests.scheduler.devices.dra.allocator.objects import DRIVER, Node, device, resource_slice

PLAIN = GpuResources(PluginKind.NVIDIA, "nvidia.com/gpu")
BY_VOLCANO, BY_HAMI = resources_of(VOLCANO, 1), resources_of(HAMI, 1)


def pool(resources, gpu_type="NVIDIA-A10", memory=24576, *, replicas=1, gpus=4, idle=0, most=4):
    return GpuPool(resources, gpu_type, memory, replicas, gpus, idle, most)


def request(*pools, **options):
    return gpu_request(gpu_wish(RunOptions(command=[], image="", **options)), pools)


def terms(found):
    return [(t["key"].split(".")[-1], t["operator"], *t["values"]) for t in found.node_terms]


@pytest.mark.parametrize(("gpus", "percent"), [(0.25, 25), (0.29, 29), ("1/3", 33), (2 / 3, 66)])
def test_a_fraction_is_that_share_of_the_memory_and_the_cores(gpus, percent):
    assert request(pool(BY_HAMI), gpus=gpus).limits == {
        HAMI.number: 1,
        HAMI.percentage: percent,
        HAMI.cores: percent,
    }


def test_memory_is_rounded_up_to_the_plugins_unit():
    found = request(pool(resources_of(VOLCANO, 10), memory=2457), gpus=2, gpu_memory="8Gi")

    assert found.limits == {VOLCANO.number: 2, VOLCANO.memory: 820}


def test_without_sharing_memory_asks_for_a_whole_gpu_that_is_large_enough():
    found = request(pool(PLAIN), pool(PLAIN, "T4", 15360), gpu_memory="20G")

    assert (found.limits, terms(found)) == ({PLAIN.number: 1}, [("memory", "Gt", "20479")])


def test_an_a10_is_never_taken_for_an_a100():
    pools = pool(BY_VOLCANO), pool(BY_VOLCANO, "NVIDIA-A100-80GB")

    assert request(*pools, gpu_type="a10").annotations == {AVOID_MODELS: "NVIDIA-A100-80GB"}
    assert request(*pools, gpu_type="A100").annotations == {USE_MODELS: "NVIDIA-A100-80GB"}


@pytest.mark.parametrize(
    ("pools", "options", "chosen"),
    [
        ([pool(PLAIN, gpus=8), pool(BY_VOLCANO)], {"gpus": 1}, PLAIN),
        ([pool(PLAIN, gpus=8), pool(BY_VOLCANO, idle=1)], {"gpus": 1}, BY_VOLCANO),
        ([pool(PLAIN, gpus=80, idle=80), pool(BY_VOLCANO, most=8)], {"gpus": 8}, BY_VOLCANO),
        ([pool(PLAIN, gpus=8, idle=8), pool(BY_VOLCANO)], {"gpu_memory": "1G"}, BY_VOLCANO),
        ([pool(PLAIN, "H100"), pool(BY_VOLCANO, idle=4)], {"gpu_type": "H100"}, PLAIN),
        ([], {"gpus": 1}, PLAIN),
        ([GpuPool(BY_VOLCANO)], {"gpu_memory": "1G", "gpu_type": "L4"}, BY_VOLCANO),
        ([pool(PLAIN), GpuPool(BY_VOLCANO)], {"gpus": 1}, PLAIN),
        ([pool(PLAIN), GpuPool(BY_VOLCANO)], {"gpus": 0.5}, BY_VOLCANO),
    ],
    ids=[
        *("the larger", "the idle", "a large enough node", "no more than is wanted", "by type"),
        *("no nodes", "a plugin without nodes", "nodes first", "a fraction waits for its nodes"),
    ],
)
def test_the_choice_of_a_device_plugin(pools, options, chosen):
    assert request(*pools, **options).limits.keys() & {PLAIN.number, VOLCANO.number} == {
        chosen.number
    }


def test_a_time_slice_serves_a_small_enough_fraction_and_not_a_whole_gpu():
    pools = pool(PLAIN), pool(PLAIN, "NVIDIA-A10-SHARED", replicas=4)

    assert terms(request(*pools, gpus=0.25)) == [("replicas", "In", "4")]
    assert terms(request(*pools, gpus=1)) == [("replicas", "NotIn", "4")]


def test_a_label_names_nodes_that_do_not_exist_yet():
    found = request(pool(PLAIN), gpu_type="example.com/accelerator=l4")

    assert found.node_terms == [
        {"key": "example.com/accelerator", "operator": "In", "values": ["l4"]}
    ]


@pytest.mark.parametrize(
    ("pools", "options", "said"),
    [
        ([pool(PLAIN)], {"gpus": 0.5}, "gives out whole ones"),
        ([], {"gpus": 0.5}, "it has none"),
        ([pool(PLAIN, replicas=4)], {"gpus": 0.5}, "largest time slice is 1/4"),
        ([pool(PLAIN), pool(BY_HAMI, "NVIDIA-L4")], {"gpu_type": "H100"}, "there are: A10, L4"),
        ([pool(PLAIN)], {"gpu_type": "A10,H100"}, "'H100'"),
        ([pool(PLAIN), pool(BY_HAMI, "L4")], {"gpu_type": "A10", "gpus": 0.5}, "can be shared"),
        ([], {"gpu_type": "H100"}, "KEY=VALUE"),
        ([pool(BY_HAMI)], {"gpu_memory": "25G"}, "the largest has 24576Mi"),
        ([pool(PLAIN, memory=0)], {"gpu_memory": "1G"}, "no node says"),
        ([pool(resources_of(VOLCANO, 0))], {"gpu_memory": "1G"}, "only the scheduler knows"),
    ],
)
def test_what_the_cluster_cannot_give_is_refused(pools, options, said):
    with pytest.raises(InvalidError, match=said) as raised:
        request(*pools, **options)

    assert raised.value.field == next(iter(options))


BY_CLAIM = GpuResources(
    PluginKind.DRA, "", device_class="gpu", driver=DRIVER, model_attribute="productName"
)


@pytest.mark.parametrize(
    ("wish", "given"),
    [
        ({}, ["bare"]),
        ({"gpu_type": "A10"}, ["a10"]),
        ({"gpu_type": "A100"}, ["a100"]),
        ({"gpu_memory": "30G"}, ["a100"]),
    ],
)
def test_a_claim_gets_a_device_of_the_model_and_size_that_is_wanted(wish, given):
    odd = 'NVIDIA A100 "é" \\'
    node = Node(
        resource_slice(
            "n",
            [
                device("bare"),
                device("a10", productName="NVIDIA A10", capacity={"memory": "24Gi"}),
                device("a100", productName=odd, capacity={"memory": "40Gi"}),
            ],
        )
    )
    found = request(pool(BY_CLAIM, "NVIDIA A10"), pool(BY_CLAIM, odd, 40960), gpus=1, **wish)
    assert (found.limits, node.allocate(found.claim_template["spec"]["spec"])) == ({}, given)
