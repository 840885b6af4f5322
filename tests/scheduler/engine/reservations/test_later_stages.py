"""What happens to the reservation for a later stage. The simulator's tests run whole Jobs."""

from itertools import pairwise

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.stages import LATER_STAGES, Stage, encode_stages
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Notice
from tests.e2e.harness.builders import template
from tests.scheduler.engine.test_properties import fresh_engine, ledger
from tests.scheduler.world import World, conf

LAUNCHER = encode_stages([Stage("launcher", 1, parse(template(cpu=1), PodTemplate))])


def workers(world, name, stages=LAUNCHER, **options):
    world.job(name, 2, cpu=1, group={"annotations": {LATER_STAGES: stages}}, **options)
    return world.run(1)


def test_it_outlasts_a_restart_and_says_that_it_is_in_the_way():
    world = World()
    world.node(cpu=3)
    workers(world, "mpi").job("thief", cpu=1, priority=9)
    world.run().restart()
    assert world.run(60).running() == {"mpi": 2}
    assert world.wait("thief").cause is Cause.ROOM_HELD
    world.finish("mpi")
    assert world.run(1).running() == {"thief": 1}
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


def test_it_moves_when_its_node_goes():
    world = World()
    world.node("a", cpu=2, pods=2)
    world.node("b", cpu=1)
    workers(world, "mpi").job("thief", cpu=1)
    spare = "b" if "b" not in world.bound().values() else "a"
    (reservation,) = world.run().engine.reservations.stages.values()
    assert world.engine.cluster.nodes.names[reservation.plan.placements[0].row] == spare
    world.remove(NODES, spare)
    world.run().node("c", cpu=1)
    assert "thief" not in world.run(1).running()
    assert len(world.engine.reservations.stages) == 1


def test_a_job_evicts_and_reserves_for_its_later_stage_too():
    world = World(conf(actions="preempt"))
    world.node(cpu=4)
    world.job("low", 4, minimum=1, cpu=1)
    workers(world.run(), "mpi", priority=9)
    assert (world.run(5).running(), len(world.evicted())) == ({"low": 1, "mpi": 2}, 3)

    workers(world, "next").run(40)
    assert (
        len(
            world.engine.reservations.by_group[
                world.engine.cluster.groups["default/next"]
            ].plan.placements
        )
        == 3
    )
    assert "will create later, for launcher" in world.fresh_wait("next").summary


@pytest.mark.parametrize("text", ["[", '[{"pods": -1}]', '[{"pods": 1000000}]', "[" * 9999])
def test_an_annotation_that_cannot_be_read_is_reported_and_stops_nothing(text):
    world = World()
    world.node(cpu=2)
    assert workers(world, "mpi", text).running() == {"mpi": 2}
    (notice,) = world.decided(Notice)
    assert (notice.resource, LATER_STAGES in notice.message) == (POD_GROUPS, True)


def test_further_pods_leave_it_alone_after_a_restart():
    world = World()
    world.node(cpu=4)
    world.job("mpi", 8, minimum=2, cpu=1, group={"annotations": {LATER_STAGES: LAUNCHER}})
    assert world.run(5).running() == {"mpi": 3}
    world.restart()
    assert world.run(5).running() == {"mpi": 3}


def test_stages_are_judged_again_when_the_cluster_has_shrunk():
    world = World()
    world.nodes(2, cpu=2)
    world.job("old", cpu=2, runs_for=10)
    workers(world.run(1), "pipeline")
    (idle,) = {"node-0", "node-1"} - set(world.bound().values())
    world.remove(NODES, idle)
    assert world.run(70).running() == {"pipeline": 2}


def test_a_backlog_of_such_jobs_is_judged_over_many_steps():
    world = World(conf().replace("enqueue, allocate", "allocate"))
    world.node(cpu=4)
    world.job("old", 4, cpu=1)
    plans, slices = world.run(1).engine.parts.plans, [0]
    world.after_step = lambda: slices.append(plans.slices)
    for index in range(50):
        world.job(f"j{index}", 2, cpu=1, group={"annotations": {LATER_STAGES: LAUNCHER}})
    world.run(1)
    assert slices[-1] >= 50
    assert max(after - before for before, after in pairwise(slices)) <= 6
