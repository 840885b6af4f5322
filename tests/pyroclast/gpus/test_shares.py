import pytest

from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.gpus.annotations import HAMI, VOLCANO
from pyroclast.gpus.shares import gpus_by_model, node_gpus
from sandbox.nodes.builder import node
from tests.e2e.harness.builders import pod

ONE = {"nvidia.com/gpu": 1}
SLICED = {"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.product": "Tesla-T4-SHARED"}
CASES = {
    "half": ("volcano", {VOLCANO.assigned: "GPU-n-0,NVIDIA,20480,30:"}, {}, {}, 0.5),
    "all cores": ("volcano", {VOLCANO.assigned: "GPU-n-0,NVIDIA,1024,100:"}, {}, {}, 1),
    "two GPUs": ("hami", {HAMI.assigned: "GPU-n-0,N,10240,0:GPU-n-1,N,40960,0:;"}, ONE, {}, 1.25),
    "one GPU twice": ("hami", {HAMI.assigned: "GPU-n-0,N,9,100:;GPU-n-0,N,9,0:;"}, ONE, {}, 1),
    "plain": ("nvidia", {}, {"nvidia.com/gpu": 2}, {}, 2),
    "a slice that it does not have": ("nvidia", {HAMI.assigned: "x,N,1,0:y,N,1,0:"}, ONE, {}, 1),
    "time-sliced": ("nvidia", {}, ONE, SLICED, 0.25),
    "MIG": ("nvidia", {}, {"nvidia.com/mig-1g.5gb": 2}, {}, 0.25),
    "none": ("volcano", {}, {}, {}, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_gpus_count_in_whole_gpus(case):
    protocol, annotations, limits, labels, expected = CASES[case]
    body = node("n", cards=2, card_memory=40960, protocol=protocol, labels=labels)
    placed = parse(pod("p", annotations=annotations, limits=limits), Pod)
    found = gpus_by_model(placed, node_gpus(parse(body, Node)))
    assert found == ({"Tesla-T4": expected} if expected else {})
