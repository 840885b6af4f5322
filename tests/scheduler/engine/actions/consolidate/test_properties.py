"""What must hold of moves on a full cluster with a backlog, and what looking for them may cost."""

import os
from collections import Counter
from random import Random

import pytest

from pyroclast.api import names
from scheduler.engine.actions.consolidate.planner import WORK_LIMIT
from scheduler.engine.decisions import Move
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine import checker
from tests.scheduler.engine.actions.consolidate.services import (
    MOVABLE,
    WHOLE_GPU,
    ServiceWorld,
    consolidating,
)

SEEDS = range(10, 10 + int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "3")))
BUDGET, COOLDOWN = 8, 900


class Witness(ServiceWorld):
    """Notes when each pod is moved, and checks that its replacement runs where it was promised."""

    def __init__(self, configuration):
        super().__init__(configuration)
        self.moves = {}
        self.promised = Counter()

    def _carry_out(self, decision):
        if isinstance(decision, Move) and decision.pod.metadata.uid not in self.moves:
            self.moves[decision.pod.metadata.uid] = self.now, decision.pod
            self.promised[decision.pod.metadata.controller.name, decision.node] += 1
        super()._carry_out(decision)

    def _start(self, pod):
        if owner := pod.metadata.controller:
            self.promised -= Counter({(owner.name, pod.spec.node_name): 1})
        checker.check_nothing_overcommitted(self)
        return super()._start(pod)


def busy_world(rng):
    world = Witness(consolidating(movesPerHour=BUDGET, moveCooldown=f"{COOLDOWN}s"))
    world.nodes(4, cpu=16, cards=4)
    world.queue("capped", capability={"cpu": 24})
    world.terminate_for, world.replace_after = rng.choice([1, 30]), rng.choice([0, 5, 45])
    world.new_groups = rng.random() < 0.3
    for node in range(4):
        for gpu in range(4):
            world.service(
                f"service-{node}-{gpu}",
                (f"node-{node}", gpu),
                kind=rng.choice(["ReplicaSet", "ReplicaSet", "StatefulSet"]),
                cpu=1,
                limits=vgpu(rng.choice([1024, 2048, 4096, 6144])),
                annotations={names.PREEMPTABLE: "false"} if rng.random() < 0.1 else {},
                group={"queue": rng.choice(["default", "capped"])},
            )
    for index in range(60):
        size = rng.choice([WHOLE_GPU, WHOLE_GPU, vgpu(8192), vgpu(4096), vgpu(12288)])
        options = {
            "replicas": rng.choice([1, 1, 1, 2, 3]),
            "cpu": rng.choice([1, 2, 4]),
            "limits": size,
            "queue": rng.choice(["default", "capped"]),
            "runs_for": rng.uniform(200, 1500),
            "annotations": MOVABLE if rng.random() < 0.5 else {},
        }
        arrival = rng.choice([0, rng.uniform(0, 3000)])
        world.later(arrival, lambda i=index, o=options: world.job(f"job-{i}", **o))
    return world


@pytest.mark.parametrize("seed", SEEDS)
def test_moves_on_a_full_cluster_with_a_backlog(seed):
    rng = Random(seed)
    world = busy_world(rng)
    while world.elapsed < 7200:
        known = len(world.moves)
        if len(world.run(10).moves) > known and rng.random() < 0.5:
            world.run(rng.choice([0, 3, 40])).restart()
    world.run(1800).restart(consolidating(movesPerHour=0))
    world.run(600)

    times = sorted(at for at, _ in world.moves.values())
    assert times
    assert all(late - early >= 3600 for early, late in zip(times, times[BUDGET:], strict=False))
    last = {}
    for at, pod in world.moves.values():
        owner = pod.metadata.controller
        assert names.PREEMPTABLE not in pod.metadata.annotations
        assert owner.kind != "Job" or names.MOVABLE in pod.metadata.annotations
        workload = pod.metadata.name if owner.kind == "Job" else owner.name
        assert at - last.get(workload, 0) >= COOLDOWN
        last[workload] = at
    assert not world.promised
    assert all(len(world.places(name)) == 1 for name in world.services)
    assert not world.records["moves"]


def test_a_review_does_bounded_work_and_the_next_ones_go_on_from_there():
    """Only the last of many nodes can be cleared, and many kinds of job wait in vain."""
    world, nodes = ServiceWorld(), 400
    world.nodes(nodes, cpu=16)
    for node in range(nodes - 1):
        world.service(f"web-{node}", *[f"node-{node}"] * 5, cpu=1)
        world.pod(f"fixed-{node}", cpu=1, nodeName=f"node-{node}", restartPolicy="Always")
    world.service("last", *[f"node-{nodes - 1}"] * 7, cpu=1)
    world.job("train", cpu=16)
    for index in range(20):
        world.job(f"vain-{index}", 2, cpu=16, memory=f"{index + 1}Mi")
    cluster, removed = world.run(29).engine.cluster, []
    remove = cluster.remove
    cluster.remove = lambda member: (removed.append(world.now), remove(member))
    world.run(11)
    assert WORK_LIMIT / 2 < max(Counter(removed).values()) < 2.5 * WORK_LIMIT
    assert len(world.defrag("train").moves) == 7
