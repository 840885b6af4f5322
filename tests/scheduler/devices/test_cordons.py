"""Cordoned GPUs, and retries that prefer other nodes and GPUs."""

import pytest

from pyroclast.api.cordons import CORDONED_GPUS, QUARANTINED_GPUS
from pyroclast.api.failed_on import FAILED_ON
from pyroclast.api.policy import GPU_QUOTA
from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from pyroclast.gpus.assigned import gpu_ids
from scheduler.engine.decisions import Notice
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.queueing.histories import MIG
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import World, conf

FIRST, SECOND = "GPU-node-0-0", "GPU-node-0-1"
KINDS = {
    "volcano": ({}, vgpu(2000)),
    "hami": ({"protocol": "hami"}, {HAMI.number: 1, HAMI.memory: 2000}),
    "mig": ({"card_mode": "mig", "card_type": "A100"}, vgpu(2000)),
}


def gpus_of(world, job):
    return {gpu for pod in world.pods(job) for gpu in gpu_ids(pod)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_cordoned_gpu_keeps_its_tenants_and_gets_no_new_ones(kind):
    options, limits = KINDS[kind]
    world = CheckedWorld(devices=MIG)
    world.node(cards=2, card_memory=8192, **options)
    world.job("old", limits=limits)
    assert gpus_of(world.run(), "old") == {FIRST}
    world.annotate_node("node-0", {CORDONED_GPUS: f"{FIRST}: Xid 79"})
    world.restart()
    world.job("new", 4, limits=limits)
    world.run().job("last", 3, limits=limits)
    assert world.run(5).running() == {"old": 1, "new": 4}
    assert gpus_of(world, "new") == {SECOND}
    wait = world.fresh_wait("last")
    assert f"It would fit now with GPU {FIRST} on node node-0, which is cordoned." in wait.summary
    assert f"uncordon GPU {FIRST} on node node-0" in wait.advice
    world.annotate_node("node-0", {CORDONED_GPUS: ""})
    assert world.run().running() == {"old": 1, "new": 4, "last": 3}


@pytest.mark.parametrize(
    ("key", "state"), [(CORDONED_GPUS, "cordoned"), (QUARANTINED_GPUS, "quarantined")]
)
def test_a_job_that_needs_the_gpu_names_it(key, state):
    world = World()
    world.node(cards=2, annotations={key: SECOND})
    world.job("both", limits=vgpu(cards=2))
    world.job("three", limits=vgpu(cards=3))
    wait = world.run(5).wait("both")
    assert (wait.cause, wait.remedies[0].action) == (Cause.NEVER_FITS, Action.UNCORDON_GPUS)
    assert wait.summary == f"It cannot fit without GPU {SECOND} on node node-0, which is {state}."
    assert "uncordon" not in world.wait("three").message()


def test_a_reservation_leaves_a_gpu_that_is_cordoned():
    world = CheckedWorld()
    world.node(cards=2)
    for seconds in (500, 900):
        world.job(f"for-{seconds}", limits=vgpu(), estimate=seconds, runs_for=seconds)
        world.run()
    world.job("next", limits=vgpu())
    world.run(60).annotate_node("node-0", {CORDONED_GPUS: FIRST})
    (reservation,) = world.run(5).engine.reservations.every()
    assert list(reservation.plan.awaited) == [world.get("for-900-0").metadata.uid]


def test_a_cordon_of_an_unknown_gpu_is_reported():
    world = World()
    world.node(cards=1, annotations={CORDONED_GPUS: "GPU-node0-0"})
    (notice,) = world.run().decided(Notice)
    assert (notice.reason, notice.message[-26:]) == ("UnknownGpu", f"did you mean {FIRST}?")


@pytest.mark.parametrize(
    "plugins", [(), ({"name": "binpack", "arguments": {"binpack.weight": 1000}},)]
)
def test_a_retry_prefers_another_node_and_then_another_gpu(plugins):
    def placed(name, failed_on):
        world.job(name, cpu=1, limits=vgpu(1000), annotations={FAILED_ON: failed_on})
        (gpu,) = gpus_of(world.run(), name)
        return gpu

    world = World(conf(*plugins))
    world.nodes(2, cards=2)
    assert placed("first", "") == FIRST
    assert placed("moved", f"node-0,{FIRST}") == "GPU-node-1-0"
    assert placed("back", f"node-1,GPU-node-1-0 node-1,GPU-node-1-1 node-0,{FIRST}") == SECOND
    assert len({member.shape for member in world.engine.cluster.members.values()}) == 1


def test_a_retry_that_fits_only_where_it_failed_runs_there_at_once():
    world = World()
    world.node(cards=1)
    world.node("without-gpus")
    world.job("job", limits=vgpu(), annotations={FAILED_ON: f"node-0,{FIRST} gone,,"})
    assert world.run().bound() == {"job-0": "node-0"}


def test_a_tenant_of_a_cordoned_gpu_still_counts_against_its_queues_quota():
    world = CheckedWorld()
    world.queue("team", annotations={GPU_QUOTA: "T4=1"})
    world.node(cards=3)
    world.job("old", queue="team", limits=vgpu(8192))
    world.run().annotate_node("node-0", {CORDONED_GPUS: FIRST})
    for name in ("half", "more"):
        world.job(name, queue="team", limits=vgpu(8192))
    assert world.run(5).running().keys() == {"old", "half"}
