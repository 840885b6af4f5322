"""A vGPU Job is admitted when GPUs have room for its pods, whatever is free in all."""

from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.queueing.histories import first_stage
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import conf

BACKLOG = [f"waiting-{index}" for index in range(8)]


def submit(world, name, memory, *, pods=1, cards=1, estimate=None, **template):
    tasks = {"x": (pods, {"limits": vgpu(memory, cards=cards), **template})}
    world.job(name, tasks=tasks, estimate=estimate, group={"annotations": first_stage(tasks)})


def fragmented(*plugins, **node):
    """Each of 8 GPUs has 7,000 MiB free, and the backlog's Jobs need more than that on one."""
    world = CheckedWorld(conf(*plugins, firstInLine=1, mostClaims=0))
    world.nodes(4, cards=2, card_memory=16000, **node)
    for index in range(8):
        submit(world, f"running-{index}", 9000, tolerations=[{"operator": "Exists"}])
    world.run(5)
    for index, name in enumerate(BACKLOG):
        submit(world, name, 10000 + index)
    return world.run(5)


def admitted(world):
    return [name for name in BACKLOG if world.admitted(name)]


def test_jobs_that_fit_no_gpu_get_no_pods_and_say_why():
    world = fragmented()
    assert admitted(world) == BACKLOG[:1]
    wait = world.wait(BACKLOG[-1])
    assert (wait.cause, wait.summary) == (
        Cause.IN_LINE,
        "The cluster is full: too few nodes have room on their GPUs for its pods.",
    )


def test_jobs_that_fit_the_pieces_pass_the_backlog():
    world = fragmented()
    for index in range(4):
        submit(world, f"small-{index}", 6000 + index, cards=2)
    running = world.run(5).running()
    assert [running.get(f"small-{index}") for index in range(4)] == [1] * 4


def test_freed_gpus_admit_no_more_jobs_than_they_can_take():
    world = fragmented()
    for index in range(3):
        world.finish(f"running-{index}")
    world.run(5)
    assert [name for name in BACKLOG if name in world.running()] == BACKLOG[:3]
    assert admitted(world) == BACKLOG[:4]


def test_a_taint_keeps_no_job_out_because_its_pods_may_be_given_a_toleration():
    world = fragmented(taints=["nvidia.com/gpu=present:NoSchedule"])
    for index in range(4):
        submit(world, f"small-{index}", 6000 + index)
    assert all(world.run().admitted(f"small-{index}") for index in range(4))


def test_overcommit_still_admits_more_than_fits():
    assert admitted(fragmented("overcommit")) == BACKLOG


def test_reserved_gpus_admit_only_the_jobs_that_would_leave_them_in_time():
    world = CheckedWorld(conf(firstInLine=1, claimAfter="5s"))
    world.nodes(2, cards=2, card_memory=16000)
    for index in range(4):
        submit(world, f"running-{index}", 9000, estimate=3600)
    submit(world.run(5), "starving", 9000, pods=4)
    for index, name in enumerate(BACKLOG):
        submit(world.run(10), name, 10000 + index, estimate=60 if index == 5 else None)
    world.finish("running-0")
    world.finish("running-1")
    assert world.run(5).running().keys() == {"running-2", "running-3", BACKLOG[5]}
    assert not world.admitted(BACKLOG[-1])
    assert world.fresh_wait(BACKLOG[-1]).cause is Cause.ROOM_HELD
