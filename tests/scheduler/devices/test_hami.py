"""What HAMi expects of a scheduler, and nodes that have changed their device plugin."""

import pytest

from pyroclast.api import names
from pyroclast.api.core import NODES, Data
from pyroclast.api.meta import parse
from pyroclast.api.pod import PODS
from pyroclast.gpus.annotations import HAMI, VOLCANO
from sandbox.nodes.builder import node
from scheduler.devices.vgpu.settings import (
    Sharing,
    hami_config_map,
    read_device_config,
    read_hami_names,
)
from scheduler.engine.decisions import Bind, Notice
from tests.e2e.harness.builders import vgpu
from tests.scheduler.devices.hami import hami_map, renamed
from tests.scheduler.world import World

OLD_VOLCANO = {VOLCANO.register: "GPU-old,10,16384,NVIDIA-Tesla T4,true,hami-core:"}
OLD_HAMI = {HAMI.register: '[{"id":"GPU-old","count":10,"devmem":16384,"health":true}]'}
SLICE = {HAMI.number: 1, HAMI.memory: 4000}


def assigned(world, pod, dialect=HAMI):
    return world.get(pod).metadata.annotations.get(dialect.assigned)


@pytest.mark.parametrize("left", [{}, {names.VGPU_NUMBER: 0}], ids=["dropped", "at-zero"])
def test_a_node_that_moved_to_hami_is_hamis(left):
    world = World()
    world.node(cards=2, protocol="hami", annotations=OLD_VOLCANO, resources=left)
    world.job("whole", limits={HAMI.number: 1})
    world.run().job("slice", limits=SLICE)
    world.run()
    assert assigned(world, "whole-0") == "GPU-node-0-0,NVIDIA,16384,0:;"
    assert assigned(world, "slice-0") == "GPU-node-0-1,NVIDIA,4000,0:;"
    assert world.decided(Notice) == []


def test_a_node_that_moved_from_hami_is_volcanos():
    world = World()
    world.node(cards=1, annotations=OLD_HAMI, resources={HAMI.number: 0})
    world.job("j", limits=vgpu(4000))
    assert assigned(world.run(), "j-0", VOLCANO) == "GPU-node-0-0,NVIDIA,4000,0:"


def test_a_node_that_moved_to_nvidias_plugin_has_no_cards_to_share():
    world = World()
    world.node(annotations=OLD_VOLCANO, resources={HAMI.number: 1})
    world.job("j", limits={HAMI.number: 1})
    assert world.run().running() == {"j": 1}
    assert names.VGPU_MEMORY not in world.engine.cluster.capacity()
    assert world.decided(Notice) == []


def test_a_plugin_that_restarts_keeps_its_node():
    world = World()
    body = node("node-0", cards=1, protocol="hami", annotations=OLD_VOLCANO)
    body["status"]["allocatable"] = body["status"]["allocatable"] | {HAMI.number: 0}
    world.put(NODES, body)
    assert world.engine.cluster.cards.dialect_of(0) == HAMI


def test_memory_wins_over_a_percentage():
    world = World()
    world.node(cards=1, protocol="hami")
    world.queue("small", capability={HAMI.memory: 4000})
    world.job("j", queue="small", limits=SLICE | {HAMI.percentage: 90})
    assert assigned(world.run(), "j-0") == "GPU-node-0-0,NVIDIA,4000,0:;"


@pytest.mark.parametrize(
    ("name", "labels"),
    [("gpu-1", [{"hami.io/vgpu-node": "gpu-1"}]), ("n" * 64, [])],
    ids=["ordinary", "too-long-for-a-label"],
)
def test_the_pod_is_labelled_with_its_node_before_the_bind(name, labels):
    world = World()
    world.node(name, cards=1, protocol="hami")
    world.job("j", limits=SLICE)
    (bind,) = world.run().decided(Bind)
    assert [p.body["metadata"]["labels"] for p in bind.first if p.resource is PODS] == labels


def test_volcanos_plugin_costs_no_write_but_the_bind():
    world = World()
    world.node(cards=1)
    world.job("j", limits=vgpu(4000))
    assert [bind.first for bind in world.run().decided(Bind)] == [()]


def test_renamed_resources_are_served():
    world = World(devices=read_device_config("", read_hami_names(parse(hami_map(), Data))))
    world.put(NODES, renamed(node("node-0", cards=1, protocol="hami")))
    world.job("a", limits={"example.com/gpu": 1, "example.com/mem": 4000, "example.com/cores": 30})
    world.job("b", limits={"example.com/gpu": 1, "example.com/percent": 50})
    assert assigned(world.run(), "a-0") == "GPU-node-0-0,NVIDIA,4000,30:;"
    assert assigned(world, "b-0") == "GPU-node-0-0,NVIDIA,8192,0:;"


def test_no_pod_is_bound_to_cards_under_a_name_that_is_not_known():
    world = World()
    world.put(NODES, renamed(node("node-0", cards=1, protocol="hami", resources={"a.io/nic": 1})))
    world.job("gpu", limits={"example.com/gpu": 1})
    world.job("nic", limits={"a.io/nic": 1})
    assert world.run().running() == {"nic": 1}
    (notice,) = world.decided(Notice)
    assert "offers example.com/gpu in place of nvidia.com/gpu" in notice.message


def test_only_hamis_own_config_map_is_believed():
    tenants = parse(hami_map("a-tenant"), Data)
    policy = parse(hami_map(name="hami-scheduler") | {"data": {"config.yaml": ""}}, Data)
    real = parse(hami_map("hami-system", "gpus-hami-scheduler-device"), Data)
    assert hami_config_map([tenants, policy], Sharing.hami_namespaces) is None
    assert hami_config_map([tenants, policy, real], Sharing.hami_namespaces) is real
