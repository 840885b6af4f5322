"""Which cards a pod is given, and what it is charged for them."""

import pytest

from pyroclast.api import names
from pyroclast.api.meta import rfc3339
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI, decode_assignment
from scheduler.devices.vgpu.settings import read_device_config
from scheduler.engine.decisions import Bind, ClearAnnotations, Notice
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World, conf

MIG = read_device_config("""
nvidia:
  knownMigGeometries:
    - models: [A30]
      allowedGeometries:
        - {group: small, geometries: [{memory: 6000, count: 4}]}
        - {group: mixed, geometries: [{memory: 12000, count: 1}, {memory: 6000, count: 2}]}
        - {group: whole, geometries: [{memory: 24000, count: 1}]}
""")


def sharing(**arguments):
    named = {f"deviceshare.{name}": value for name, value in arguments.items()}
    return conf({"name": "deviceshare", "arguments": named})


def slices(world, pod, annotation=names.VGPU_ASSIGNED):
    segments = decode_assignment(world.get(pod).metadata.annotations[annotation])
    return [part for segment in segments for part in segment]


def containers(*limits):
    return [{"name": f"c{n}", "resources": {"limits": each}} for n, each in enumerate(limits)]


@pytest.mark.parametrize(
    ("limits", "memory", "cores"),
    [
        (vgpu(), [16384], 0),
        (vgpu(4000, cards=2, cores=25), [4000, 4000], 50),
        (vgpu(1, percent=33), [5406], 0),
        ({names.VGPU_MEMORY: 100}, [100], 0),
    ],
    ids=["whole", "two-cards", "percentage-overrides", "memory-alone"],
)
def test_the_queue_is_charged_what_the_cards_give(limits, memory, cores):
    world = World()
    world.node(cards=2)
    world.job("j", limits=limits)
    assert [part.memory for part in slices(world.run(), "j-0")] == memory
    allocated = world.engine.cluster.queues.named("default").allocated()
    assert (allocated[names.VGPU_MEMORY], allocated.get(names.VGPU_CORES, 0)) == (
        sum(memory),
        cores,
    )


@pytest.mark.parametrize(
    ("first", "second", "share"),
    [
        (vgpu(10, cores=60), vgpu(10, cores=40), True),
        (vgpu(10, cores=60), vgpu(10, cores=41), False),
        (vgpu(10), vgpu(10, cores=100), False),
        (vgpu(10, cores=100), vgpu(10), False),
        (vgpu(10000), vgpu(6384), True),
        (vgpu(10000), vgpu(6385), False),
    ],
)
def test_when_two_pods_share_a_card(first, second, share):
    world = World()
    world.node(cards=1, resources={names.VGPU_CORES: 1000, names.VGPU_MEMORY: 10**5})
    world.job("first", limits=first)
    world.run().job("second", limits=second)
    assert ("second" in world.run().running()) == share


def test_a_card_has_only_so_many_slots():
    world = World()
    world.node(cards=2, card_slots=2, unhealthy=[0])
    world.job("j", 4, minimum=1, limits=vgpu(10))
    assert [slices(world.run(), pod)[0].uuid for pod in world.run().bound()] == ["GPU-node-0-1"] * 2


@pytest.mark.parametrize(
    ("annotations", "card"),
    [
        ({"nvidia.com/use-gputype": "v100,a100"}, "GPU-big-0"),
        ({"nvidia.com/nouse-gputype": "A100"}, "GPU-small-0"),
        ({"nvidia.com/use-gputype": "A100", "nvidia.com/nouse-gputype": "A100"}, "GPU-big-0"),
        ({"volcano.sh/vgpu-use-gpuuuid": "x, GPU-big-0"}, "GPU-big-0"),
        ({"volcano.sh/vgpu-nouse-gpuuuid": "GPU-small-0"}, "GPU-big-0"),
        (
            {
                "volcano.sh/vgpu-use-gpuuuid": "GPU-big-0",
                "volcano.sh/vgpu-nouse-gpuuuid": "GPU-big-0",
            },
            None,
        ),
        ({"volcano.sh/vgpu-mode": "mig"}, None),
    ],
)
def test_selection_by_type_id_and_mode(annotations, card):
    world = World()
    world.node("small", cards=1)
    world.node("big", cards=1, card_type="NVIDIA-A100")
    world.job("j", limits=vgpu(100), annotations=annotations)
    if world.run().bound():
        assert slices(world, "j-0")[0].uuid == card
    else:
        assert (card, world.wait("j").cause) == (None, Cause.NEVER_FITS)


@pytest.mark.parametrize(
    ("configuration", "pod", "cards"),
    [
        (sharing(SchedulePolicy="binpack"), {}, 1),
        (sharing(SchedulePolicy="spread"), {}, 3),
        (None, {"annotations": {"volcano.sh/vgpu-podgroup-policy": "spread"}}, 3),
        (sharing(GPUExclusiveRules=[{"kind": "training"}]), {"labels": {"kind": "training"}}, 3),
    ],
    ids=["binpack", "spread", "group-spread", "exclusive-rule"],
)
def test_how_many_cards_three_small_pods_take(configuration, pod, cards):
    world = World(configuration)
    world.node(cards=4)
    world.job("j", 3, limits=vgpu(1000), **pod)
    assert len({slices(world, name)[0].uuid for name in world.run().bound()}) == cards


def test_several_containers_are_placed_together_where_the_plugin_serves_them():
    world = World(sharing(SeveralContainersEnable=True))
    world.node(cards=2)
    world.job("j", containers=containers(vgpu(10000), {}, vgpu(10000)))
    first, plain, second = decode_assignment(
        world.run().get("j-0").metadata.annotations[names.VGPU_ASSIGNED]
    )
    assert plain == ()
    assert first[0].uuid != second[0].uuid


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"containers": containers(vgpu(1), vgpu(1))}, "several of its containers"),
        ({"initContainers": containers(vgpu(1))}, "init container c0"),
        ({"limits": vgpu(1, cores=150)}, "a GPU has 100"),
    ],
)
def test_what_cannot_be_served_is_explained(spec, words):
    world = World()
    world.node(cards=2)
    world.job("j", **spec)
    assert world.run().wait("j").cause is Cause.UNSUPPORTED
    assert words in world.wait("j").summary


def test_a_pod_that_will_never_reach_the_plugin_is_not_awaited():
    world = World()
    world.node(cards=1)
    world.silent_nodes.add("node-0")
    world.job("j", 2, limits={names.VGPU_MEMORY: 100})
    assert [
        bind.annotations["volcano.sh/devices-to-allocate"] for bind in world.run().decided(Bind)
    ] == ["", ""]


def test_mig_follows_one_geometry_and_charges_whole_instances():
    world = World(devices=MIG)
    world.node(cards=1, card_type="NVIDIA-A30", card_mode="mig", card_memory=24576)
    for name, memory in (("a", 7000), ("b", 1), ("c", 7000), ("d", 6000), ("e", 1)):
        world.job(name, limits=vgpu(memory))
        world.run().restart()
    given = {name[0]: slices(world, name)[0][1::2] for name in world.bound()}
    assert given == {"a": (12000, "mixed-0"), "b": (6000, "mixed-1"), "d": (6000, "mixed-2")}


def test_an_emptied_mig_card_takes_another_geometry():
    world = World(devices=MIG)
    world.node(cards=1, card_type="NVIDIA-A30", card_mode="mig", card_memory=24576)
    world.job("small", limits=vgpu(1), runs_for=10)
    world.run().job("whole", limits=vgpu())
    assert slices(world.run(11), "whole-0")[0].instance == "whole-0"


def test_resource_names_come_from_the_device_config():
    renamed = "nvidia: {resourceCountName: example.com/cards}"
    world = World(devices=read_device_config(renamed))
    world.node(cards=1, resources={"example.com/cards": 10})
    world.job("j", limits={"example.com/cards": 1})
    assert slices(world.run(), "j-0")[0].memory == 16384


def test_a_card_that_vanishes_and_returns_keeps_its_tenants():
    world = World()
    world.node(cards=1)
    world.job("tenant", limits=vgpu(10000))
    world.run().node(cards=0)
    world.run().node(cards=1, resources={names.VGPU_MEMORY: 10**5})
    world.job("other", limits=vgpu(10000))
    assert world.run().running() == {"tenant": 1}


def test_whole_gpus_are_a_count_on_a_plain_node_and_cards_under_hami():
    world = World()
    world.node("plain", resources={HAMI.number: 1})
    world.node("hami", cards=1, protocol="hami")
    world.job("j", 3, minimum=1, limits={HAMI.number: 1})
    by_node = {node: world.get(pod) for pod, node in world.run().bound().items()}
    assert len(world.bound()) == 2
    assert HAMI.assigned not in by_node["plain"].metadata.annotations
    assert by_node["hami"].metadata.annotations[HAMI.assigned] == "GPU-hami-0,NVIDIA,16384,0:;"


def test_a_garbled_assignment_closes_its_nodes_cards_while_the_pod_lives():
    world = World()
    world.node(cards=2)
    garbled = {names.VGPU_ASSIGNED: "GPU-node-0-0,NVIDIA,much,0:"}
    pod = world.pod("old", nodeName="node-0", limits=vgpu(1), annotations=garbled)
    world.job("gpu", limits=vgpu(1))
    world.job("cpu", cpu=1)
    assert world.run().running() == {"cpu": 1}
    assert [notice.reason for notice in world.decided(Notice)] == ["BadDeviceAnnotation"]
    world.end(pod)
    assert "gpu" in world.run().running()


def test_a_leftover_is_scrubbed_before_the_next_bind():
    world = World()
    world.node(cards=1)
    leftover = {
        "volcano.sh/vgpu-node": "node-0",
        "volcano.sh/devices-to-allocate": "GPU-x,NVIDIA,1,0:",
    }
    world.pod("never-bound", schedulerName="other", annotations=leftover)
    world.job("j", limits=vgpu())
    assert [type(decision) for decision in world.run().decisions] == [ClearAnnotations, Bind]


def test_a_leftover_that_cannot_be_scrubbed_sends_work_to_other_nodes():
    world = World()
    world.node(cards=1)
    leftover = {
        "volcano.sh/vgpu-node": "node-0",
        "volcano.sh/devices-to-allocate": "GPU-x,NVIDIA,1,0:",
    }
    world.unwritable = {"never-bound"}
    world.pod("never-bound", schedulerName="other", annotations=leftover)
    for name in "ab":
        world.job(name, limits=vgpu())
    world.run(1).node("node-1", cards=1)
    world.run(10).finish(next(iter(world.running())))
    assert list(world.run(1).bound().values()) == ["node-1"]
    world.unwritable.clear()
    world.job("c", limits=vgpu())
    assert world.run(11).bound("c") == {"c-0": "node-0"}


def test_somebody_elses_lock_is_respected_for_a_while():
    world = World(sharing(NodeLockEnable=True))
    world.node(cards=1, annotations={"hamivgpu": rfc3339(world.now)})
    world.job("j", limits=vgpu())
    assert world.run(59).bound() == {}
    assert world.run(2).running() == {"j": 1}
