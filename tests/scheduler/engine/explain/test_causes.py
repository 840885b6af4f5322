"""A reason gives the cause that a user can act on, and not just the first that comes to hand."""

import json

import pytest
from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.core import NODES, RESOURCE_QUOTAS, NodeSpec, Taint
from pyroclast.api.job import JOBS
from pyroclast.api.meta import OwnerReference
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import NODE_GROUP_LIMITS
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from scheduler.devices.vgpu.settings import DeviceConfig
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.explain.full_clusters import CORDON, NOT_READY, REQUIRED, SPECIAL
from tests.scheduler.engine.explain.test_holders import elsewhere
from tests.scheduler.engine.explain.test_reasons import pod_reason, stored
from tests.scheduler.world import World, conf

H100 = {"card_type": "NVIDIA-H100", "card_memory": 81920}


def actions(wait):
    return [each.action for each in wait.remedies]


def taint(world, name, *taints):
    spec = NodeSpec(unschedulable=CORDON in taints, taints=list(taints))
    world.put(NODES, replace(world.objects[NODES][name], spec=spec))


def service(world, name, queue="default", **template):
    world.group(name, queue=queue)
    world.pod(name, group=name, restartPolicy="Always", **template)


# Nodes that are out of service.


@pytest.mark.parametrize(
    "template",
    [
        {"cpu": 16},
        {"limits": vgpu(8000), "annotations": {"nvidia.com/use-gputype": "H100"}},
        {"limits": vgpu(30000)},
        {"limits": {"example.com/fpga": 1}},
    ],
    ids=["cpu", "model", "slice", "count"],
)
@pytest.mark.parametrize(
    ("mark", "state", "advice"),
    [
        (CORDON, "cordoned", "uncordon nodes big-0 and big-1"),
        (NOT_READY, "not ready", "make nodes big-0 and big-1 ready again"),
        (SPECIAL, "tainted", "tolerate or remove taint special=yes of nodes big-0 and big-1"),
    ],
)
def test_the_only_nodes_that_would_do_are_named(template, mark, state, advice):
    world = World()
    world.node("small", cpu=4, cards=1)
    world.node("of-no-use", cpu=4)
    taint(world, "of-no-use", mark)
    for name in ("big-0", "big-1"):
        world.node(name, cards=1, resources={"example.com/fpga": 1}, **H100)
        taint(world, name, mark)
    world.job("j", **template)

    wait = world.run().wait("j")

    assert wait.summary == f"It cannot fit without nodes big-0 and big-1, which are {state}."
    assert wait.advice.startswith(advice)
    assert wait.remedies[0].objects[-2:] == (Ref("Node", "big-0"), Ref("Node", "big-1"))


@pytest.mark.parametrize("pods", [8, 200], ids=["with its pods", "before its pods exist"])
def test_a_gang_that_needs_cordoned_nodes_too_names_a_few(pods):
    world = World()
    world.nodes(8, cpu=pods // 8)
    for index in range(1, 8):
        taint(world, f"node-{index}", CORDON)
    world.job("j", pods, cpu=1)
    assert "node-4, node-5 and others, which are cordoned" in world.run().wait("j").summary


def test_in_a_full_cluster_an_idle_cordoned_node_is_a_second_remedy():
    world = World()
    world.nodes(2, cpu=1)
    taint(world, "node-1", CORDON)
    world.job("first", cpu=1)
    world.run().job("j", cpu=1)
    assert world.run().wait("j").advice == (
        "wait for running work to end, uncordon node node-1, or add nodes that suit it."
    )


def test_the_stored_reason_changes_when_a_node_that_would_do_turns_up_cordoned():
    world = World()
    world.node(cpu=1)
    world.job("j", cpu=2)
    world.run().node("new", cpu=2, taints=[f"{CORDON.key}:NoSchedule"])
    assert "node new, which is cordoned" in stored(world.run(5), "j").message


def test_a_taint_for_pressure_is_named():
    world = World()
    world.node()
    taint(world, "node-0", Taint("node.kubernetes.io/disk-pressure", effect="NoSchedule"))
    world.job("j")
    assert "taint node.kubernetes.io/disk-pressure" in world.run().wait("j").advice


def test_a_resource_that_no_node_has_is_named():
    world = World()
    world.node(cards=1)
    world.job("j", limits=vgpu() | {"volcano.sh/vgpu-mem": 4000})
    wait = world.run().wait("j")
    assert wait.summary.startswith("It needs 4000 volcano.sh/vgpu-mem, and no node has any")
    assert actions(wait) == [Action.DROP_RESOURCE, Action.ADD_NODES]


# Limits.


def limited_to_two_cpus(cpu):
    world = World(conf("nodegroup"))
    world.node(cpu=cpu, labels={NODE_GROUP: "x"})
    world.queue(
        "default",
        annotations={NODE_GROUP_LIMITS: json.dumps({"x": {"cpu": 2}})},
        affinity={"nodeGroupAffinity": {REQUIRED: ["x"]}},
    )
    return world


@pytest.mark.parametrize("cpu", [2, 32], ids=["on a full node", "on an idle node"])
@pytest.mark.parametrize("pods", [1, 2])
def test_a_node_groups_limit_is_the_queues_and_calls_no_autoscaler(cpu, pods):
    world = limited_to_two_cpus(cpu)
    world.job("first", cpu=2)
    world.run().job("j", pods, cpu=1)

    assert world.run().wait("j").summary == (
        "In node group x, queue default is limited to 2 CPUs; "
        f"2 are taken, and it needs {pods} there."
    )
    assert pod_reason(world, "j") == "QueueLimit"


@pytest.mark.parametrize(("pods", "cpu"), [(1, 3), (3, 1)])
def test_a_node_groups_limit_that_is_too_small_is_not_waited_for(pods, cpu):
    world = limited_to_two_cpus(32)
    world.job("j", pods, cpu=cpu)
    assert pod_reason(world.run(), "j") == "ExceedsQueueCapability"
    assert world.wait("j").advice == "raise the limit of queue default in node group x to 3 CPUs."


def test_200_pods_take_turns_under_a_limit_of_8():
    world = World()
    world.nodes(2)
    world.queue("default", capability={"pods": 8})
    job = world.job("sweep", 200, minimum=1, cpu="100m", runs_for=10)

    assert world.run(1).running() == {"sweep": 8}
    wait = world.wait("sweep")
    assert (wait.cause, actions(wait)[0]) == (Cause.QUEUE_LIMIT, Action.WAIT_IN_QUEUE)
    assert wait.summary == (
        "It has 8 pods running, and 192 more wait. "
        "Queue default is limited to 8 pods; 8 are taken, and it needs 1 more."
    )
    world.run(250)
    assert job.finished


def test_further_pods_that_find_no_node_say_so():
    world = World()
    world.node(cpu=2)
    world.job("j", 3, minimum=1, cpu=1)
    assert world.run().wait("j").summary == (
        "It has 2 pods running, and 1 more waits. Its next pod needs 1 CPU, and none is free."
    )


def test_it_is_no_use_waiting_for_work_within_another_queues_guarantee():
    world = World()
    world.node(cpu=4)
    world.queue("org", capability={"cpu": 3})
    world.queue("owner", parent="org", guarantee={"resource": {"cpu": 3}})
    world.queue("guest", parent="org")
    world.job("running", cpu=3, queue="owner")
    world.run().job("j", cpu=1, queue="guest")
    assert world.run().wait("j").advice == "raise the limit of queue org to 4 CPUs."


def test_a_resource_quota_that_is_held_by_a_job_which_cannot_start():
    world = World()
    world.node(cpu=2)
    world.job("huge", cpu=4)
    status = {"hard": {"requests.cpu": 4}, "used": {"requests.cpu": 4}}
    world.run(15).put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})
    world.job("j", cpu=1)
    assert world.run().wait("j").advice == (
        "have Job huge corrected or deleted, or raise ResourceQuota budget to 5 CPUs."
    )


# GPUs.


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


# Evictions to come.


def cooling_down(*seconds, **queue):
    world = World(conf(actions="preempt"))
    world.node(cpu=32 if queue else len(seconds))
    world.queue("default", **queue)
    for each in seconds:
        world.job(f"low-{each}", cpu=1, annotations={names.COOLDOWN_TIME: f"{each}s"})
    return world.run(7)


@pytest.mark.parametrize("queue", [{}, {"capability": {"cpu": 3}}], ids=["nodes", "quota"])
def test_a_preemptor_says_whom_it_will_preempt_and_when(queue):
    world = cooling_down(300, 40, 100, **queue)
    world.job("high", cpu=1, priority=5)

    wait = world.run().wait("high")

    assert wait.summary == "It will preempt PodGroup low-40 in 33 s, when the cool-down ends."
    assert (wait.cause, wait.evicts_at) == (Cause.EVICTING, world.now + 33)
    assert (wait.victims, wait.needs_nodes) == ((Ref("PodGroup", "low-40"),), not queue)
    assert world.run(20).fresh_wait("high").evicts_at == wait.evicts_at
    assert world.run(12).evicted() == []
    assert world.run(2).evicted() == ["low-40-0"]


def test_two_preemptors_do_not_count_on_one_victim():
    world = cooling_down(40, 100)
    world.job("high", cpu=1, priority=5)
    world.job("next", cpu="900m", priority=5)
    assert [each.name for each in world.run().wait("next").victims] == ["low-100"]


def test_a_cool_down_is_not_the_cause_if_evicting_would_not_be_enough():
    world = cooling_down(40)
    world.job("equal", cpu=1)
    assert world.run().wait("equal").cause is Cause.CLUSTER_FULL


# Services.


@pytest.mark.parametrize(
    "size", [{"cpu": 3}, {"limits": vgpu(9000)}, {"limits": vgpu(100, cores=60)}]
)
def test_services_in_the_way_are_named_and_not_waited_for(size):
    world = World()
    world.node(cpu=4, cards=1)
    service(world, "web", **size)
    service(world, "tiny", cpu="100m")
    world.job("batch", cpu="100m")
    world.run().job("j", **size)

    wait = world.run().wait("j")

    assert wait.summary.endswith("A service that never ends is in its way: pod web on node node-0.")
    assert wait.advice == "delete or move pod web on node node-0, or add nodes that suit it."


def test_services_are_not_blamed_while_other_work_can_end():
    world = World()
    world.nodes(2, cpu=2)
    service(world, "web", cpu=2)
    world.job("batch", cpu=2)
    world.run().job("j", cpu=2)
    assert world.run().wait("j").ends_by_itself
    world.job("both", 2, cpu=2)
    assert not world.run().wait("both").ends_by_itself


def test_services_of_another_namespace_are_only_counted():
    world = World()
    world.node(cpu=2)
    elsewhere(world, "secret", 2, cpu=1, restartPolicy="Always")
    world.run().job("j", cpu=2)
    assert "in its way: 2 pods of other namespaces on node node-0." in world.run().wait("j").summary
    assert "secret" not in repr((world.wait("j"), stored(world, "j")))


@pytest.mark.parametrize("kind", ["capability", "node group"])
def test_services_that_take_a_queues_limit(kind):
    world = limited_to_two_cpus(32)
    if kind == "capability":
        world.queue(
            "default", capability={"cpu": 2}, affinity={"nodeGroupAffinity": {REQUIRED: ["x"]}}
        )
    service(world, "web", cpu=2)
    world.run().job("j", cpu=1)
    wait = world.run().wait("j")
    assert (wait.cause, wait.ends_by_itself) == (Cause.QUEUE_LIMIT, False)
    assert wait.advice.startswith("delete or move pod web, or raise the limit of queue default")


def apart_from(app):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def test_a_service_that_an_affinity_avoids_is_named_once_the_job_has_waited():
    world = World()
    world.node()
    service(world, "web", labels={"app": "web"})
    service(world, "harmless")
    world.run().job("j", cpu=1, **apart_from("web"))
    assert "is in its way: pod web on node node-0." in stored(world.run(100), "j").message


def test_pods_that_keep_each_other_off_too_few_nodes_are_not_told_to_wait():
    world = World()
    world.nodes(2)
    service(world, "harmless")
    world.job("j", 3, labels={"app": "j"}, **apart_from("j"))
    assert actions(world.run().fresh_wait("j")) == [Action.LOOSEN_CONSTRAINTS]


# Refused binds.


def test_a_refused_bind_is_shown_also_once_other_work_has_filled_the_cluster():
    world = World()
    world.node(cpu=1)
    world.failing_binds["j-0"] = 1000
    world.job("j", cpu=1)
    world.run().job("other", cpu=1)

    for _ in range(2):
        assert world.run(100).running() == {"other": 1}
        condition = stored(world, "j")
        assert condition.reason == Cause.BIND_FAILED
        assert "refused to bind one of its pods: denied. For now, too little" in condition.message
        assert pod_reason(world, "j") == "Unschedulable"  # the policy may be gone by now
        world.restart()
        assert world.run().wait("j").cause is Cause.BIND_FAILED

    world.failing_binds.clear()
    world.finish("other")
    assert world.run(1).wait("j") is None


def test_a_bind_that_met_an_outage_is_not_given_as_the_reason_for_a_later_wait():
    world = World()
    world.node(cpu=1)
    world.failing_binds["j-0"], world.outage = 1, True
    world.job("j", cpu=1)
    assert world.run().fresh_wait("j").cause is Cause.BIND_FAILED
    world.job("other", cpu=1)
    assert world.run(100).running() == {"other": 1}
    assert stored(world, "j").reason == Cause.CLUSTER_FULL


def test_a_refusal_is_forgotten_once_that_pod_is_bound():
    world = World()
    world.node(cpu=1)
    world.failing_binds["j-0"] = 1
    world.job("j", 2, minimum=1, cpu=1)
    assert world.run(10).wait("j").cause is Cause.CLUSTER_FULL


# The line.


def test_a_job_in_line_is_told_its_place_and_the_job_that_it_waits_for():
    world = World()
    world.node()
    world.queue("default", capability={"cpu": 10})
    world.job("running", 9, minimum=1, cpu=1)
    world.run()
    for index in range(1, 8):
        world.job(f"l{index}", cpu=8)
    owner = OwnerReference(api_version=JOBS.api_version, kind="Job", name="l1", controller=True)
    world.objects[POD_GROUPS]["default/l1"].metadata.owner_references = [owner]
    assert world.run(5).wait("l7").explanation().partition(" (As of")[0] == (
        "It is 7th in line, behind Job l1. "
        "Job l1 asks for the same, and waits because a limit of its queue is reached."
    )

    world.queue("default", capability={"cpu": 11})
    for index in range(4):
        world.end(world.get(f"running-{index}"))
    assert world.run().fresh_wait("l7").remedies[1].amount == 13_000
    assert "limited to 11 CPUs; 5 are taken, and it needs 8." in world.wait("l1").summary


# Nothing misleading.


def test_a_cordoned_node_that_would_not_suit_anyway_is_not_counted_as_cordoned():
    world = World()
    world.node("wanted", cpu=1, labels={"pool": "a"})
    world.node("other")
    taint(world, "other", CORDON)
    for name in ("first", "second"):
        world.job(name, cpu=1, nodeSelector={"pool": "a"})
    assert world.run().wait("second").nodes == (("not matching its node selector or affinity", 1),)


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


def test_a_pod_for_another_scheduler_is_not_said_to_be_missing():
    world = World()
    world.node()
    world.group("g")
    assert world.run(30).wait("g").summary == "It has no pods yet."
    world.pod("p", group="g", schedulerName="vulcano")
    world.run(30)
    assert stored(world, "g").message.startswith("Pod p has the schedulerName vulcano, which ")
