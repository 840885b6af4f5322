"""The ways in which a vGPU backlog stalls under Volcano, each with its right outcome."""

import pytest

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.api.waits import Cause
from sandbox.nodes import keys
from tests.e2e.harness.builders import job, pod_group, task, vgpu
from tests.e2e.scheduler import looking
from tests.e2e.scheduler.looking import await_cause, running
from tests.scheduler.world import conf


@pytest.fixture(autouse=True)
def cards_stay_safe(cluster):
    history = cluster.watch(PODS)
    yield
    looking.assert_cards_were_safe(history)


def submit(cluster, name, replicas=1, *, queue="default", **limits):
    return cluster.create(job(name, task("main", replicas, limits=vgpu(**limits)), queue=queue))


def submit_many(cluster, prefix, count, **limits):
    for index in range(count):
        submit(cluster, f"{prefix}{index}", **limits)


def count_running(cluster, prefix=""):
    return sum(pods for name, pods in running(cluster).items() if name.startswith(prefix))


def test_s1_a_gang_that_cannot_be_placed_keeps_no_gpus(cluster):
    cluster.add_node(cards=2)
    submit(cluster, "gang", 3)
    await_cause(cluster, "gang", Cause.NEVER_FITS)
    submit_many(cluster, "small", 10, memory=2000)
    cluster.eventually(lambda: count_running(cluster, "small"), 10)
    assert "gang" not in looking.bound(cluster)


def test_s2_an_impossible_job_reserves_no_quota(cluster):
    for name in ("node-0", "node-1"):
        cluster.add_node(name, cards=1)
    submit(cluster, "impossible", memory=20000)
    submit_many(cluster, "small", 20, memory=8000)
    cluster.eventually(lambda: count_running(cluster, "small"), 4)
    message = await_cause(cluster, "impossible", Cause.NEVER_FITS)
    assert "19.53 GiB of GPU memory on one GPU, and the largest has 16 GiB" in message


def test_s2_small_jobs_fill_the_fragments_that_large_ones_cannot_use(cluster):
    cluster.add_node(cards=4)
    submit_many(cluster, "large", 7, memory=9000)
    cluster.eventually(lambda: count_running(cluster), 4)
    submit_many(cluster, "small", 4, memory=4000)
    cluster.eventually(lambda: (count_running(cluster, "large"), count_running(cluster)), (4, 8))


@pytest.mark.parametrize("node_lock", [False, True], ids=["default", "node-lock"])
def test_s3_a_gang_and_single_pods_share_one_node(cluster, node_lock):
    if node_lock:
        arguments = {"deviceshare.NodeLockEnable": True}
        cluster.use_scheduler_conf(conf({"name": "deviceshare", "arguments": arguments}))
    nodes = cluster.watch(NODES)
    cluster.add_node(cards=4)
    submit(cluster, "gang", 2, memory=4000)
    submit_many(cluster, "single", 10, memory=2000)
    cluster.eventually(lambda: count_running(cluster), 12)
    assert any("hamivgpu" in node.metadata.annotations for _, node in nodes.changes) == node_lock


def test_s4_pods_bound_in_one_second_each_get_their_own_slice(cluster):
    cluster.add_node(cards=2)
    sizes = {"small": 2000, "large": 12000, "medium": 5000}
    tasks = [task(name, limits=vgpu(memory)) for name, memory in sizes.items()]
    cluster.create(job("mixed", *tasks))
    cluster.eventually(lambda: running(cluster), {"mixed": 3})
    for pod in cluster.pods():
        assert looking.given(cluster, pod) == looking.assigned(pod)
        assert looking.assigned(pod)[0][1] == sizes[pod.metadata.labels[names.TASK_SPEC]]


def test_s5_a_gang_that_loses_a_member_at_admission_is_repaired_first(cluster):
    cluster.add_node(cards=4, annotations={keys.REFUSE: "gang-main-2", keys.PAUSED: "true"})
    submit(cluster, "gang", 4)
    cluster.eventually(lambda: looking.bound(cluster))
    submit_many(cluster, "single", 3)
    cluster.eventually(lambda: len(cluster.pods()), 7)
    cluster.resume("node-0")
    cluster.eventually(lambda: running(cluster), {"gang": 4})
    assert keys.REFUSE not in {
        k: v for k, v in cluster.get(NODES, "node-0").metadata.annotations.items() if v
    }
    assert cluster.get(JOBS, "gang").status.retry_count == 0


def test_s5_the_survivors_are_released_at_a_deadline(cluster):
    cluster.use_scheduler_conf(conf(releaseAfter="4s"))
    cluster.add_node("good", cards=3)
    cluster.add_node("dead", cards=1, annotations={keys.PAUSED: "true"})
    policies = [{"event": "PodEvicted", "action": "AbortJob"}]
    cluster.create(job("gang", task("main", 4, limits=vgpu()), policies=policies))
    cluster.eventually(lambda: "gang" in running(cluster))
    submit(cluster, "single")
    cluster.eventually(lambda: running(cluster), {"single": 1})
    gang = cluster.await_phase(JOBS, "gang", "Pending")
    assert gang.status.retry_count == 0


def test_s6_groups_without_pods_reserve_no_quota(cluster):
    cluster.add_node(cards=2)
    for index in range(3):
        cluster.create(pod_group(f"abandoned{index}", minResources=vgpu(8000)))
        cluster.await_phase(POD_GROUPS, f"abandoned{index}", "Inqueue")
    submit_many(cluster, "real", 10, memory=8000)
    cluster.eventually(lambda: count_running(cluster), 4)


def test_s7_a_gang_larger_than_its_share_borrows_and_then_the_other_does(cluster):
    for name in ("node-0", "node-1"):
        cluster.add_node(name, cards=5)
    for queue in ("one", "two"):
        cluster.add_queue(queue)
    for queue in ("one", "two"):
        submit(cluster, queue, 6, queue=queue, cores=100)
    cluster.eventually(lambda: list(running(cluster).values()), [6])
    (first,) = looking.bound(cluster)
    for pod in cluster.pods(first):
        cluster.finish(pod)
    (second,) = {"one", "two"} - {first}
    cluster.eventually(lambda: running(cluster), {second: 6})


def test_s8_quota_charges_what_gpus_really_give(cluster):
    cluster.add_node(cards=4)
    cluster.add_queue("capped", capability={names.VGPU_MEMORY: 2 * 16384})
    submit_many(cluster, "whole", 20, queue="capped")
    submit(cluster, "half", percent=50)
    submit(cluster, "pair", memory=4000, cards=2)
    cluster.eventually(lambda: (count_running(cluster, "whole"), count_running(cluster)), (2, 4))
    for queue, memory in (("capped", 2 * 16384), ("default", 8192 + 2 * 4000)):
        cluster.eventually(
            lambda queue=queue: cluster.get(QUEUES, queue).status.allocated.get(names.VGPU_MEMORY),
            str(memory),
        )
    await_cause(cluster, "whole19", Cause.IN_LINE)
    assert cluster.pods("whole19") == []


def test_s9_a_large_gang_starts_among_staggered_single_pods(cluster):
    cluster.add_node(cards=4)
    submit_many(cluster, "early", 4)
    cluster.eventually(lambda: count_running(cluster), 4)
    submit(cluster, "gang", 4)
    submit_many(cluster, "late", 4)
    cluster.finish("early0-main-0")
    cluster.eventually(lambda: count_running(cluster, "late"), 1)
    cluster.eventually(lambda: (t := looking.told(cluster, "gang")) and "reserved" in t.message)
    for name in running(cluster):
        cluster.finish(f"{name}-main-0")
    cluster.eventually(lambda: running(cluster), {"gang": 4})


def test_s10_a_dropped_device_list_is_reported_and_nodes_are_never_written(cluster):
    nodes = cluster.watch(NODES)
    cluster.add_node("huge", cards=1, card_memory=81920, resources={names.VGPU_MEMORY: 0})
    cluster.add_node("usual", cards=1)
    submit(cluster, "fits", memory=1000)
    assert cluster.await_phase(PODS, "fits-main-0", "Running").spec.node_name == "usual"
    uid = cluster.get(NODES, "huge").metadata.uid
    event = cluster.eventually(lambda: looking.event_about(cluster, uid, "NoCardMemory"))
    assert "gpuMemoryFactor 1" in event.message
    assert len(nodes.changes) == 4  # each is created, then loses its not-ready taint


def test_s11_a_terminating_pod_keeps_its_gpu_until_it_is_gone(cluster):
    cluster.add_node(cards=1)
    cluster.create(job("old", task(limits=vgpu(), terminate_for="30m")))
    cluster.await_phase(PODS, "old-main-0", "Running")
    cluster.client.delete(JOBS, cluster.get(JOBS, "old"))
    cluster.eventually(lambda: cluster.get(PODS, "old-main-0").terminating)
    submit(cluster, "successor")
    await_cause(cluster, "successor", Cause.CLUSTER_FULL)
    cluster.finish("old-main-0")
    cluster.eventually(lambda: running(cluster), {"successor": 1})
