"""A starving gang keeps the nodes that it has collected, in clusters and gangs of every shape."""

import pytest

from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.engine.queueing.scenes import reserved, with_launcher
from tests.scheduler.engine.reservations.test_large_gangs_among_small_jobs import (
    HOUR,
    NODE,
    full_cluster,
    reserved_nodes,
    with_the_budget_used_up,
)
from tests.scheduler.plugins.placement.parts import HOST
from tests.scheduler.world import World, conf

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def apart(name):
    """Pod options that keep a job's pods on different nodes."""
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"job": name}}}
    return {"labels": {"job": name}, "affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def two_pools(world=None, nodes=2):
    """Each pool has a queue of its name, and a job on each node."""
    world = world or CheckedWorld()
    for pool in "ab":
        world.queue(pool)
        for index in range(nodes):
            world.node(f"{pool}-{index}", labels={"pool": pool}, **NODE)
            world.job(f"old-{pool}-{index}", nodeSelector={HOST: f"{pool}-{index}"}, **NODE)
    return world.run()


def in_pool(pool):
    return {"queue": pool, "nodeSelector": {"pool": pool}, **NODE}


def test_a_gang_that_needs_every_node_gives_none_to_a_small_job():
    world = full_cluster(4)
    world.job("gang", 4, **NODE)
    world.job("small", cpu=1)
    for index in range(4):
        world.run(40).finish(f"old-{index}")
    assert world.run().running() == {"gang": 4}


def test_small_jobs_that_span_nodes_do_not_end_a_gangs_reservation_again_and_again():
    world = full_cluster(8)
    gang = world.job("gang", 4, **NODE)
    for index in range(40):
        world.job(f"small-{index}", 2, cpu="500m", **apart(f"small-{index}"))
    for index in range(6):
        world.run(40).finish(f"old-{index}")
    world.run()
    assert gang.started


@pytest.mark.parametrize("small_jobs", [0, 8])
def test_a_gang_of_hundreds_of_pods_collects_the_nodes_that_come_free(small_jobs):
    world = World()
    world.nodes(48, **NODE)
    for index in range(48):
        world.job(f"old-{index}", 8, minimum=1, cpu="500m", nodeSelector={HOST: f"node-{index}"})
        world.run(1)
    world.job("gang", 320, cpu="500m")
    world.job("single", **NODE)
    for index in range(small_jobs):
        world.job(f"small-{index}", cpu=1)
    world.run(40).finish("old-0")
    assert "single" not in world.run(1).running()
    assert "node-0" in reserved_nodes(world, "gang")


def test_a_gang_keeps_its_nodes_when_a_gang_that_seemed_to_be_ending_goes_on():
    world = full_cluster(5, gang=3)
    world.job("gang", 3, **NODE)
    world.run(31).finish("old-4")
    world.run(1).job("single", **NODE)
    world.run(1).end(world.pods("old-gang")[0])
    assert "single" not in world.run(200).running()
    world.finish("old-3")
    assert world.run().running()["gang"] == 3


def test_a_finished_gangs_nodes_go_to_a_waiting_gang_when_its_small_launcher_ends_first():
    world = with_the_budget_used_up()
    world.jobs["single"].runs_for = 1
    world.finish("first")
    world.run(5).job("mpi", tasks={"launcher": (1, {"cpu": "100m"}), "worker": (4, {"cpu": 3})})
    world.run(1).job("second", 4, **NODE)
    world.job("late", **NODE)
    assert not reserved(world.run(200))
    for pod in world.pods("mpi"):
        world.end(pod)
        world.run(5)
    assert world.running().get("second") == 4


def test_gangs_whose_pods_fit_different_kinds_of_node_each_get_a_reservation():
    world = CheckedWorld()
    kinds = {"a": {"cpu": 8, "memory": "1Gi"}, "b": {"cpu": 1, "memory": "8Gi"}}
    for kind, size in kinds.items():
        world.queue(kind)
        for index in range(2):
            world.node(f"{kind}-{index}", **size)
            world.job(f"old-{kind}-{index}", **size)
    world.run()
    for kind, size in kinds.items():
        world.job(kind, tasks={"launcher": (1, {}), "worker": (2, size)}, queue=kind)
    assert reserved(world.run(40)) == {"a", "b"}


def test_a_gang_that_is_stuck_in_one_pool_holds_back_none_that_can_use_another():
    world = two_pools()
    world.job("stuck", 2, **in_pool("a"))
    world.run(1).job("anywhere", 2, queue="b", **NODE)
    assert reserved(world.run(40)) == {"stuck", "anywhere"}


def test_nodes_that_are_too_small_for_a_gang_do_not_lengthen_its_reservation():
    world = full_cluster(2)
    for index in range(6):
        world.node(f"tiny-{index}", cpu=1)
    world.job("gang", tasks={"launcher": (1, {"cpu": 1}), "worker": (2, NODE)})
    assert reserved(world.run(30 + 595))
    assert not reserved(world.run(10))


def test_a_gang_that_uses_up_the_budget_for_ever_does_not_end_all_other_reservations():
    world = two_pools(World(conf("sla")))
    world.node("elsewhere", cpu=1)
    world.job("of-b", queue="b", cpu=1)
    world.job("stuck", 2, group={"annotations": {"sla-waiting-time": "1s"}}, **in_pool("a"))
    world.job("waiting", nodeSelector={HOST: "a-1"}, **NODE)
    world.run(5).finish("old-a-0")
    world.run(2 * HOUR).job("gang", 2, **in_pool("b"))
    assert "gang" not in reserved(world.run(HOUR))
    assert "gang" in reserved(world.run(23 * HOUR + 300))


def test_a_job_that_can_never_start_does_not_make_idle_nodes_cost_anything():
    world = full_cluster(4)
    world.job("first", 4, **NODE)
    world.job("hopeless", cpu=100)
    world.run(31)
    for index in (3, 2, 1):
        world.finish(f"old-{index}")
    world.run(9 * 60).finish("old-0")
    world.run().job("second", 2, **NODE)
    assert reserved(world.run(31)) == {"second"}


def test_queue_priorities_are_compared_from_the_top_of_the_tree():
    world = full_cluster(4)
    world.queue("high", priority=1)
    world.queue("low")
    world.queue("favourite", parent="low", priority=5)
    for queue in ("favourite", "high"):
        world.job(queue, 2, queue=queue, **NODE)
        world.run(1)
    assert reserved(world.run(40)) == {"high"}


def test_when_a_queue_becomes_fifo_its_first_group_gets_the_reservation():
    world = full_cluster(4)
    world.job("first", **NODE)
    world.job("gang", 2, **NODE)
    assert reserved(world.run(40)) == {"gang"}
    world.queue("default", dequeueStrategy="fifo")
    assert reserved(world.run(40)) == {"first"}


def test_a_later_stage_that_waits_for_another_pool_does_not_stop_moves():
    world = two_pools(nodes=3)
    world.node("spare", labels={"pool": "c"}, cpu=2)
    pool_c = {"cpu": 1, "nodeSelector": {"pool": "c"}}
    world.job("staged", group=with_launcher(**pool_c), **pool_c)
    world.run().node("spare", labels={"pool": "c"}, cpu=1)
    world.job("gang", 2, **in_pool("a"))
    other = ({"a-0", "a-1", "a-2"} - reserved_nodes(world.run(40), "gang")).pop()
    world.finish(f"old-{other}")
    assert other in reserved_nodes(world.run(1), "gang")
