"""Seeded random histories with a moody extender, queue gates, and a shard whose nodes change."""

import zlib
from copy import deepcopy
from random import Random

import pytest

from pyroclast.api.queue_gate import GATE
from scheduler.config.flags import Flags, ShardingMode
from scheduler.engine.decisions import Bind
from tests.scheduler.engine import checker
from tests.scheduler.engine.test_properties import SEEDS, feasible_jobs, random_world
from tests.scheduler.plugins.extender.served import HANG, ServedWorld, agree

GATED = {"annotations": {GATE: "true"}, "schedulingGates": [{"name": GATE}]}
JOBS = 12


class Moody(ServedWorld):
    """Its verdicts change every 100 s, it sometimes hangs, and it keeps count of allocations."""

    def __init__(self, rng):
        self.rng, self.passed, self.shard = rng, set(), frozenset()
        verbs = {
            "onSessionOpen": agree,
            "predicate": self._predicate,
            "prioritize": lambda r: {
                "nodeScore": {n["Name"]: rng.randint(0, 999) for n in r["nodes"]}
            },
            "preemptable": lambda r: {
                "status": 1,
                "victims": r["evictees"][self._moody(r["evictor"]["Name"]) :],
            },
            "jobEnqueueable": lambda r: {"status": -self._moody(r["job"]["Name"])},
            "queueOverused": lambda r: {"overused": bool(self._moody(r["queue"]["Name"]))},
            "jobReady": lambda r: HANG if rng.random() < 0.05 else {"status": True},
            "allocateFunc": lambda _: {"errorMessage": "no" * (rng.random() < 0.05)},
            "deallocateFunc": agree,
        }
        flags = Flags(ShardingMode.HARD, "volcano", queue_gates=True)
        super().__init__(verbs, actions="preempt, reclaim", flags=flags)

    def _moody(self, *about):
        return int(zlib.crc32(repr((self.elapsed // 100, about)).encode()) % 5 == 0)

    def _predicate(self, request):
        pair = request["task"]["UID"], request["node"]["Name"]
        if self._moody(*pair):
            return {"status": "no", "code": 2 + len(pair[0]) % 2}
        self.passed.add(pair)
        return {}

    def new_engine(self):
        engine = super().new_engine()
        engine.use_shard(self.shard, frozenset(), self.now)
        return engine

    def _step(self):
        seen, due = len(self.decisions), super()._step()
        for bind in (each for each in self.decisions[seen:] if isinstance(each, Bind)):
            assert (bind.pod.metadata.uid, bind.node) in self.passed
            assert bind.node in self.shard
        for queue in list(self.assembled.queue_locks.wanted):
            self.later(0.01, lambda queue=queue: self._lend_lock(queue))
        return due

    def _lend_lock(self, queue):
        self.assembled.queue_locks.grant(queue)
        self.later(5, lambda: self.assembled.queue_locks.revoke(queue))


@pytest.mark.parametrize("seed", sorted({*SEEDS[: len(SEEDS) // 10], 21, 45}))
def test_only_approved_pods_are_bound_and_all_work_ends(seed):
    rng = Random(seed)
    world = random_world(Random(seed), "", Moody(rng))
    nodes = sorted(world.engine.cluster.nodes.rows)
    world.after_step = lambda: checker.check_nothing_overcommitted(world)
    for index, job in enumerate(feasible_jobs(seed, "", JOBS)):
        for _, template in job["tasks"].values() if index % 2 else ():
            template |= deepcopy(GATED)
        world.later(rng.randint(0, 60), lambda n=f"j{index}", job=job: world.job(n, **job))
    while len(world.jobs) < JOBS or not all(job.finished for job in world.jobs.values()):
        world.shard = frozenset(nodes) - {rng.choice(nodes) if rng.random() < 0.3 else None}
        world.engine.use_shard(world.shard, frozenset(), world.now)
        world.run(rng.uniform(1, 40))
        if rng.random() < 0.05:
            world.restart()
        assert len(world.asked) < 1000 + 20 * world.elapsed, "it asks the same again and again"
        waits = {name: world.wait(name) for name, job in world.jobs.items() if not job.finished}
        assert world.elapsed < JOBS * 4 * 300, waits
    engine = world.run(120).engine
    assert engine.cluster.timers.next() is None
    parts = (
        *engine.profile.callers,
        *engine.profile.eviction_approvers,
        engine.profile.approvers[0],
    )
    kept = (each for part in parts for each in vars(part).items())
    assert not [name for name, table in kept if isinstance(table, dict | set | list) and table]
