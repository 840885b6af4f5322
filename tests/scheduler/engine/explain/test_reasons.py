"""Work that waits says why."""

import pytest

from pyroclast.api.job import JOBS
from pyroclast.api.meta import OwnerReference, rfc3339
from pyroclast.api.pod import Condition
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.runtime.conditions import pod_status
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import START, World


def stored(world, group):
    return world.objects[POD_GROUPS][f"default/{group}"].verdict("Unschedulable")


def pod_reason(world, group):
    status = world.engine.status(f"default/{group}")
    return pod_status(status.waiting[0], status, None, world.now)["conditions"][0]["reason"]


def test_a_slice_larger_than_any_gpu():
    world = World()
    world.nodes(2, cards=1)
    world.job("j", limits=vgpu(20000))
    assert stored(world.run(), "j").message == (
        "It needs 19.53 GiB of GPU memory on one GPU, and the largest has 16 GiB, so it cannot "
        f"fit on today's nodes. (As of {rfc3339(START)}.) What would help: ask for at most "
        "16 GiB of GPU memory (volcano.sh/vgpu-memory: 16384) on each GPU, or add larger nodes."
    )


def test_fragments_are_told_from_a_full_cluster():
    world = World()
    world.node(cards=2)
    world.job("running", 2, limits=vgpu(9000))
    world.run().job("fragmented", limits=vgpu(8000))
    world.job("full", 2, limits=vgpu(8000))
    assert world.run().wait("fragmented").cause is Cause.FRAGMENTED
    assert "the most free on one is 7.21 GiB" in world.wait("fragmented").summary
    full = world.wait("full")
    assert (full.cause, full.short_by, full.ahead) == (Cause.CLUSTER_FULL, 16000 - 2 * 7384, 1)


def test_unlike_pods_that_each_fit_but_never_together_are_not_told_to_wait():
    world = World()
    world.node("large", cpu=7)
    world.node("small", cpu=3)
    world.job("j", tasks={"master": (1, {"cpu": 4}), "worker": (1, {"cpu": 5})})

    wait = world.run().wait("j")

    assert wait.cause is Cause.NEVER_FITS
    assert "2 pods as large as j-master-0 at once, and the nodes could hold 1" in wait.summary


def test_unlike_pods_with_nodes_of_their_own_only_wait():
    world = World()
    for zone in "ab":
        world.node(zone, cpu=4, labels={"zone": zone})
    world.pod("busy", cpu=1, nodeName="a")
    world.job("j", tasks={zone: (1, {"cpu": 4, "nodeSelector": {"zone": zone}}) for zone in "ab"})

    assert world.run().wait("j").cause is Cause.CLUSTER_FULL


def test_constraints_are_counted_by_node():
    world = World()
    world.nodes(2, taints=["dedicated=x"], labels={"zone": "a"})
    world.node("elsewhere")
    world.job("j", nodeSelector={"zone": "a"})
    assert world.run().wait("j").nodes == (
        ("with a taint that it does not tolerate", 2),
        ("not matching its node selector or affinity", 1),
    )


def test_quota_names_the_ancestor_and_the_resource():
    world = World()
    world.node()
    world.queue("org", capability={"memory": "4Gi"})
    world.queue("team", parent="org")
    for name, memory in (("running", "3Gi"), ("next", "2Gi"), ("huge", "5Gi")):
        world.job(name, queue="team", memory=memory)
    summary = "Queue org is limited to 4 GiB of memory; 3 GiB is taken, and it needs 2 GiB."
    assert world.run().wait("next").summary == summary
    assert world.wait("huge").cause is Cause.OVER_CAPABILITY


def test_only_a_lack_of_nodes_calls_an_autoscaler():
    world = World()
    world.queue("none", capability={"pods": 0})
    world.job("no-nodes", cpu=1)
    assert pod_reason(world.run(), "no-nodes") == "Unschedulable"
    world.node()
    world.group("held", queue="none")
    world.pod("held", group="held")
    assert pod_reason(world.run(), "held") == "ExceedsQueueCapability"


def test_a_backlog_stands_in_line_without_pods():
    world = World()
    world.node(cpu=1)
    world.job("j0", cpu=1)
    world.run()
    for index in range(1, 50):
        world.job(f"j{index}", cpu=1)
    assert len(world.run(5).pods()) == 1 + 4
    assert (world.wait("j30").cause, world.wait("j30").ahead) == (Cause.IN_LINE, 29)
    assert all(stored(world, f"j{index}") for index in range(1, 50))


def test_a_lasting_cause_is_shared_with_the_line_and_withdrawn_from_it():
    world = World()
    world.node(cpu=1)
    for index in range(9):
        world.job(f"j{index}", cpu=2)
    assert {stored(world.run(5), f"j{index}").reason for index in range(9)} == {Cause.NEVER_FITS}
    world.node(cpu=2)
    assert stored(world.run(5), "j8").reason == Cause.IN_LINE


def test_an_expected_start_comes_from_declared_run_times():
    world = World()
    world.node(cpu=2)
    world.job("short", cpu=1, estimate=100)
    world.job("long", cpu=1, estimate=900)
    world.run().job("one", cpu=1)
    world.job("both", 2, cpu=1)
    assert (world.run().wait("one").start, world.wait("both").start) == (START + 100, START + 900)


def test_a_reason_is_stored_again_when_its_cause_changes_and_not_when_its_numbers_do():
    world = World()
    world.node(cpu=4)
    world.job("running", 4, minimum=1, cpu=1)
    world.run().job("j", 4, cpu=1)
    first = stored(world.run(), "j")
    world.end(world.get("running-0"))
    assert world.run(20).wait("j").short_by == 3000
    assert stored(world, "j") == first
    world.queue("default", state="Closed")
    assert stored(world.run(2), "j").reason == Cause.QUEUE_CLOSED


def test_at_rest_the_engine_asks_to_be_woken_for_nothing():
    world = World()
    world.node(cpu=1)
    world.pod("service", nodeName="node-0", cpu=1, restartPolicy="Always")
    for index in range(20):
        world.job(f"j{index}", cpu=1)
    assert world.run(120).engine.step(world.now).due is None


@pytest.mark.parametrize("key", ["example.com/room", "example.com/rack", "too-little"])
def test_the_words_in_a_topology_key_do_not_choose_the_cause(key):
    world = World()
    world.nodes(2, cpu=4, labels={key: "one"})
    world.node("full", cpu=1, labels={key: "two"})
    world.pod("filler", cpu=1, nodeName="full")
    world.pod("first", cpu=1, nodeName="node-0", labels={"app": "x"})
    spread = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "x"}}}
    world.job("second", cpu=1, labels={"app": "x"}, topologySpreadConstraints=[spread])
    assert world.run(2).wait("second").cause is Cause.CONSTRAINTS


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
    assert "limited to 11 CPUs; 5 are taken, and it needs 8." in world.fresh_wait("l1").summary


def test_a_pod_for_another_scheduler_is_not_said_to_be_missing():
    world = World()
    world.node()
    world.group("g")
    assert world.run(30).wait("g").summary == "It has no pods yet."
    world.pod("p", group="g", schedulerName="vulcano")
    world.run(30)
    assert stored(world, "g").message.startswith("Pod p has the schedulerName vulcano, which ")


def test_a_pod_that_has_volcanos_message_gets_ours_and_one_that_has_ours_keeps_it():
    world = World()
    world.node(cpu=1)
    world.job("large", cpu=2)
    status, pod = world.run(1).engine.status("default/large"), world.get("large-0")
    pod.status.conditions = [
        Condition("PodScheduled", "False", reason="Unschedulable", message="0/1 nodes")
    ]
    pod.status.conditions[0].message = pod_status(pod, status, None, world.now)["conditions"][0][
        "message"
    ]
    assert pod_status(pod, status, None, world.now) is None
