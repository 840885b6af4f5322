"""Which pods are moved for a waiting gang, and where to."""

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from tests.e2e.harness import builders
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.actions.consolidate.services import (
    MOVABLE,
    SOON,
    WHOLE_GPU,
    ServiceWorld,
    consolidating,
    two_half_full_nodes,
)
from tests.scheduler.plugins.network_topology import fabric
from tests.scheduler.plugins.placement import parts
from tests.scheduler.world import conf

GPU = "nvidia.com/gpu"


def one_small_pod_on_each_gpu(configuration=None, nodes=2):
    world = ServiceWorld(configuration)
    world.nodes(nodes, cards=8)
    gpus = [(f"node-{node}", gpu) for node in range(nodes) for gpu in range(8)]
    world.service("web", *gpus, limits=vgpu(2048))
    return world


@pytest.mark.parametrize("nodes", [1, 2])
def test_one_small_pod_is_moved_to_free_a_whole_gpu(nodes):
    world = one_small_pod_on_each_gpu(nodes=nodes)
    world.job("train", limits=WHOLE_GPU)
    assert world.run(25).wait("train").cause is Cause.FRAGMENTED
    assert world.moved() == []
    assert world.run(SOON).running() == {"web": 8 * nodes, "train": 1}
    assert world.places("train")[0] not in world.places("web")
    assert len(world.run(7200).moved()) == 1
    world.assert_nothing_is_reserved()


def test_it_is_off_by_default_and_then_keeps_no_record():
    world = one_small_pod_on_each_gpu(conf())
    world.job("train", limits=WHOLE_GPU)
    assert world.run(3600).running() == {"web": 16}
    assert world.evicted() == []
    assert world.records.keys().isdisjoint({"moves", "past-moves", "consolidations"})
    assert world.engine.cluster.timers.next() is None


def test_a_request_is_served_while_the_action_is_off():
    world = one_small_pod_on_each_gpu(conf())
    world.job("train", 3, limits=WHOLE_GPU)
    answer = world.run(1).defrag("train")
    assert (answer.answer, len(answer.moves)) == ("It fits once 3 pods have moved.", 3)
    assert world.defrag("train").answer == "Pods are making way for it already."
    assert world.run(5).running() == {"web": 16, "train": 3}
    assert world.defrag("train").needless


def test_whole_gpus_are_gathered_on_one_node():
    world = ServiceWorld()
    world.nodes(3, resources={GPU: 8})
    world.service("many", "node-0", "node-0", limits={GPU: 1})
    world.service("one", "node-1", limits={GPU: 3})
    world.service("large", "node-2", limits={GPU: 4})
    world.job("train", limits={GPU: 8})
    assert world.run(SOON).moved() == ["one-0"]
    assert world.places("train") == ["node-1"]
    assert world.running() == {"many": 2, "one": 1, "large": 1, "train": 1}


@pytest.mark.parametrize(
    ("on_gpus", "wanted", "moved"),
    [
        pytest.param([[4000] * 3, [500], [3000] * 2], WHOLE_GPU, ["s-1-0-0"], id="the emptiest"),
        pytest.param(
            [[2000] * 4, [7000, 500, 500, 500]], vgpu(12000), ["s-1-0-0"], id="one large pod"
        ),
        pytest.param([[3000], [1000], [2000]], WHOLE_GPU, ["s-1-0-0"], id="the smallest"),
    ],
)
def test_the_fewest_pods_of_a_node_are_moved(on_gpus, wanted, moved):
    world = ServiceWorld()
    world.node(cards=len(on_gpus))
    for gpu, sizes in enumerate(on_gpus):
        for index, size in enumerate(sizes):
            world.service(f"s-{gpu}-{index}", ("node-0", gpu), limits=vgpu(size))
    world.job("train", limits=wanted)
    assert world.run(SOON).moved() == moved
    assert len(world.bound()) == 1 + sum(map(len, on_gpus))


def test_a_service_is_cheaper_to_move_than_batch_work_and_young_work_than_old():
    world = ServiceWorld()
    world.nodes(2, cpu=4)
    world.node("spare", cpu=3)
    world.service("old", "node-0", kind="Job", cpu=1, annotations=MOVABLE)
    world.run(600).service("young", "node-1", kind="Job", cpu=1, annotations=MOVABLE)
    world.node("node-2", cpu=4)
    world.service("web", "node-2", cpu=2)
    world.job("train", 2, cpu=4)
    assert world.run(SOON).moved() == ["web-0", "young-0"]
    assert world.places("train") == ["node-1", "node-2"]


def test_nothing_moves_unless_the_whole_gang_then_fits():
    world = ServiceWorld()
    world.nodes(4, cpu=4)
    world.service("web", "node-0", cpu=1)
    for node in (1, 2, 3):
        world.pod(f"fixed-{node}", cpu=1, nodeName=f"node-{node}", restartPolicy="Always")
    world.job("train", 2, cpu=4)
    assert world.run(600).moved() == []


def test_a_pod_with_no_other_place_stays_and_a_dearer_one_moves():
    world = ServiceWorld()
    world.node("a", cpu=4, labels={"pool": "a"})
    world.node("b", cpu=4)
    world.service("pinned", "a", cpu=1, nodeSelector={"pool": "a"})
    world.service("free", "b", "b", cpu=1)
    world.job("train", cpu=4)
    assert world.run(SOON).moved() == ["free-0", "free-1"]
    assert (world.places("free"), world.places("train")) == (["a", "a"], ["b"])


def test_a_new_place_keeps_the_pods_anti_affinity():
    world = ServiceWorld()
    for node in ("node-0", "node-1"):
        world.node(node, cpu=4, labels={parts.HOST: node})
    world.service("web", "node-0", "node-1", cpu=1, affinity=parts.apart_from("web"))
    world.job("train", cpu=4)
    assert "fits nowhere else" in world.run(600).defrag("train").answer
    assert world.moved() == []


def test_a_gang_with_a_hard_topology_gets_one_rack_cleared():
    world = ServiceWorld()
    for rack in "ab":
        for index in range(2):
            world.node(f"{rack}-{index}", cpu=4)
        world.put(fabric.HYPER_NODES, fabric.hypernode(rack, 1, fabric.pattern(f"^{rack}-")))
    world.service("web", "a-0", "b-0", "b-0", cpu=1)
    fabric.close_job(world, "train", 2, fabric.hard(1), cpu=4)
    assert world.run(SOON).moved() == ["web-0"]
    assert world.places("train") == ["a-0", "a-1"]


def test_nothing_moves_for_a_job_that_its_queue_would_hold_back():
    world = two_half_full_nodes()
    world.queue("default", capability={"cpu": 5})
    world.job("train", cpu=4)
    assert "is limited to 5 CPUs" in world.run(600).defrag("train").answer
    assert world.moved() == []


def test_nothing_moves_when_too_little_is_free_in_total():
    world = two_half_full_nodes()
    world.job("train", 2, cpu=3)
    assert "it needs 6 CPUs, and 4 are free" in world.run(600).defrag("train").answer


def test_nothing_moves_for_a_job_that_is_about_to_fit():
    world = two_half_full_nodes()
    world.terminate_for = 50
    world.delete("fixed")
    world.job("train", cpu=4)
    assert world.run(SOON).places("train") == ["node-1"]
    assert world.moved() == []


def test_the_better_of_two_waiting_jobs_gets_the_room():
    world = two_half_full_nodes()
    world.job("low", cpu=4)
    world.job("high", cpu=4, priority=5)
    assert world.run(600).running() == {"web": 1, "high": 1}


def test_a_services_own_large_replica_is_helped_too():
    world = two_half_full_nodes()
    world.node("node-2", cpu=4)
    world.service("big", "node-2", cpu=4)
    world.run().scale_up("big")
    assert world.run(SOON).places("big") == ["node-0", "node-2"]


def test_the_wait_before_a_move_can_be_set():
    world = two_half_full_nodes(consolidating(consolidateAfter="10m"))
    world.job("train", cpu=4)
    assert world.run(590).moved() == []
    assert world.run(20).moved() == ["web-0"]


def test_the_reason_names_its_own_namespaces_pods_and_counts_the_others():
    world = ServiceWorld(conf())
    world.nodes(2, cpu=4)
    world.service("web", "node-0", cpu=1)
    for index, node in enumerate(["node-0", *["node-1"] * 3]):
        body = builders.pod(f"secret-{index}", cpu="500m", nodeName=node)
        body["metadata"]["namespace"] = "other"
        world.put(PODS, body)
    world.job("train", cpu=4)
    message = world.run(5).wait("train").message()
    assert "move pod web-0 and a pod of another namespace on node node-0 out of its way" in message
    assert "secret" not in message
