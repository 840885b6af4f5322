"""A pool grows to the work that may run, and no further."""

import pytest

from pyroclast.api import policy
from pyroclast.api.core import NODES
from pyroclast.api.gpu_models import PRODUCT_LABEL
from scheduler.engine.autoscaling.growth import NEW_FOR
from tests.scheduler.engine.autoscaling.pool import GPU, START_UP, PoolWorld, gpus
from tests.scheduler.world import conf

TWO_START_UPS = 2 * START_UP + 30


def burst(world, count=50, **options):
    for index in range(count):
        world.job(f"job-{index}", **gpus(8), **options)
    return world


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("strategy", ["traverse", "fifo"])
def test_the_whole_backlog_gets_nodes_in_two_scale_ups(known, strategy):
    world = PoolWorld(conf(autoscaler=True) if strategy == "fifo" else None, known=known)
    world.queue("default", dequeueStrategy=strategy)
    burst(world).run(TWO_START_UPS)
    assert (len(world.running()), world.size, len(world.scale_ups)) == (50, 50, 2)


def test_a_varied_backlog_behind_a_full_pool_does_too():
    world = PoolWorld(size=3)
    for index in range(60):
        world.job(f"job-{index}", 1 + index % 3, **gpus((8, 4, 8, 2, 8)[index % 5]))
    world.run(TWO_START_UPS)
    assert (len(world.running()), len(world.scale_ups)) == (60, 2)


def test_a_restart_between_the_two_loses_nothing():
    world = burst(PoolWorld())
    world.later(START_UP + 10, lambda: world.later(0, world.restart))
    assert len(world.run(TWO_START_UPS).running()) == 50


@pytest.mark.parametrize("known", [True, False])
def test_a_pool_that_cannot_grow_gets_no_more_pods_than_before(known):
    world = burst(PoolWorld(size=2, most=2, known=known), 40).run(400)
    assert len(world.pods()) == 2 + 4


def test_only_as_many_jobs_get_pods_as_the_pool_has_room_to_grow_for():
    world = burst(PoolWorld(most=10), 40).run(400)
    assert (len(world.running()), len(world.pods())) == (10, 10 + 4)


def test_a_node_that_replaces_a_lost_one_is_no_growth():
    world = burst(PoolWorld(size=2, most=2, known=False), 40).run(1000)
    world.finish(world.pods()[0].group_key.partition("/")[2])
    world.remove(NODES, world.pods()[0].spec.node_name)
    world.run(60).add(1)
    assert sum(not pod.spec.node_name for pod in world.run(60).pods()) == 4


def test_nodes_without_gpus_let_in_no_jobs_that_need_them():
    world = burst(PoolWorld(size=2, most=2, known=False), 40).run(60)
    world.node("plain", cpu=64)
    assert len(world.run(60).pods()) == 2 + 4


def test_the_setting_turns_it_off():
    world = burst(PoolWorld(conf(autoscaler=False))).run(TWO_START_UPS)
    assert world.scale_ups == [4, 4, 4]


def test_a_gang_with_a_limit_on_its_pods_gets_the_rest_of_its_nodes_at_once():
    world = PoolWorld(size=1)
    world.job("big", 600, **gpus(1))
    assert world.run(TWO_START_UPS).running() == {"big": 600}
    assert world.scale_ups == [15, 59]


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"capability": {GPU: 16}}, "QueueLimit"),
        ({"annotations": {"pyroclast.io/max-running-jobs": "2"}}, "QueueLimit"),
        ({"annotations": {policy.GPU_QUOTA: "gpus=16"}}, "GpuModelQuota"),
        ({"annotations": {policy.PER_USER: "gpus=16"}}, "UserLimit"),
    ],
)
def test_no_node_is_added_for_work_beyond_a_limit(limit, reason):
    world = PoolWorld(size=1)
    world.queue("team", **limit)
    world.job("other", **gpus(8))
    burst(world.run(), queue="team", user="ada").run(START_UP)
    assert world.reasons() == {"Unschedulable": 2, reason: 2}
    assert "No nodes are added for it: once they came, " in world.wait("job-3").summary
    assert (len(world.run(400).running()), world.scale_ups) == (3, [2])


@pytest.mark.parametrize(("quota", "nodes"), [("gpus=16", 2), ("T4=16", 2), ("H100=16", 4)])
def test_a_gpu_quota_holds_before_there_is_any_node_with_gpus(quota, nodes):
    world = PoolWorld()
    world.queue("default", annotations={policy.GPU_QUOTA: quota})
    burst(world, nodeSelector={PRODUCT_LABEL: "NVIDIA-Tesla-T4"}).run(20)
    assert world.scale_ups == [nodes]


def test_jobs_that_no_node_comes_for_do_not_use_up_the_limit_for_ever():
    world = PoolWorld()
    world.queue("default", capability={GPU: 16})
    world.job("too-large", **gpus(16))
    world.job("also-too-large", **gpus(15))
    assert len(burst(world, 2).run(2 * NEW_FOR + TWO_START_UPS).running()) == 2


def test_a_job_that_is_too_large_for_the_pool_does_not_keep_the_backlog_out():
    world = PoolWorld(most=20)
    world.job("too-large", **gpus(1000))
    assert len(burst(world, 20).run(TWO_START_UPS).running()) == 20


def test_a_parents_limit_is_counted_across_its_queues():
    world = PoolWorld()
    world.queue("lab", capability={GPU: 80})
    for name in "ab":
        world.queue(name, parent="lab")
        for index in range(20):
            world.job(f"{name}-{index}", queue=name, **gpus(8))
    assert (len(world.run(400).running()), world.size) == (10, 10)


def test_of_a_jobs_further_pods_only_those_within_the_limit_call_for_nodes():
    world = PoolWorld()
    world.queue("default", capability={GPU: 24})
    world.job("elastic", 40, minimum=1, **gpus(8))
    assert world.run(5).reasons() == {"Unschedulable": 3, "QueueLimit": 37}
    assert (world.run(400).running(), world.size) == ({"elastic": 3}, 3)


def test_no_pod_calls_for_a_node_before_it_has_been_counted():
    world = PoolWorld()
    world.queue("default", capability={GPU: 8})
    most = []
    world.after_step = lambda: most.append(world.reasons()["Unschedulable"])
    burst(world.run(), 4).run(5)
    assert max(most) == 1


def test_a_fifo_line_behind_a_job_that_is_over_the_limit_calls_for_nothing():
    world = PoolWorld()
    world.queue("default", dequeueStrategy="fifo", capability={GPU: 24})
    world.job("first", **gpus(8))
    world.job("large", 3, **gpus(8))
    burst(world, 5).run(400)
    assert (world.running(), world.size) == ({"first": 1}, 1)
    assert world.reason(world.get("large-0")) == "QueueLimit"
