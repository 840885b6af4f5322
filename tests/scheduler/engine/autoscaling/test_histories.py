"""Seeded random backlogs on a pool that grows, under every kind of limit."""

from random import Random

import pytest

from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.requests import pod_request
from tests.scheduler.engine import checker
from tests.scheduler.engine.autoscaling.pool import GPU, PoolWorld, gpus
from tests.scheduler.engine.test_properties import SEEDS
from tests.scheduler.world import conf

LIMITS = {"a": 24, "b": 32, "ab": 48}


def limited(rng, most):
    by_annotation = [{"annotations": {key: f"gpus={most}"}} for key in (GPU_QUOTA, PER_USER)]
    return rng.choice([{"capability": {GPU: most}}, *by_annotation])


def running_or_calling(world, queues):
    pods = (pod for pod in world.pods() if pod.metadata.name[0] in queues and not pod.finished)
    counted = (pod for pod in pods if pod.spec.node_name or world.reason(pod) == "Unschedulable")
    return sum(pod_request(pod.spec)[GPU] for pod in counted if not pod.terminating)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_no_more_runs_or_calls_for_nodes_than_the_limits_allow_and_all_work_ends(seed):
    rng = Random(seed)
    configuration = conf(actions=rng.choice(["", "preempt, reclaim"]))
    world = PoolWorld(configuration, size=rng.randint(0, 2), most=rng.choice([4, 100]))
    world.queue("ab", **limited(rng, LIMITS["ab"]))
    for name in "ab":
        strategy = rng.choice(["traverse", "traverse", "fifo"])
        world.queue(name, parent="ab", dequeueStrategy=strategy, **limited(rng, LIMITS[name]))
    for index in range(24):
        queue, pods = rng.choice("ab"), rng.randint(1, 3)
        job = {"queue": queue, "user": "ada", "minimum": rng.choice([1, pods])}
        job |= {"priority": rng.choice([0, 0, 1]), "runs_for": rng.choice([20, 90, 200])}
        job |= gpus(rng.choice([2, 4, 8]))
        name = f"{queue}{index}"
        world.later(rng.randrange(0, 300, 10), lambda n=name, p=pods, j=job: world.job(n, p, **j))
    world.run(5)
    while len(world.jobs) < 24 or not all(job.finished for job in world.jobs.values()):
        checker.check_nothing_overcommitted(world.run(10))
        for queues, most in LIMITS.items():
            assert running_or_calling(world, queues) <= most
        if rng.random() < 0.05:
            world.restart()
        assert world.elapsed < 6000
    assert not any(world.run(60).engine.cluster.queues.root.expected.values())
    assert (world.wanted.placeholders, world.wanted.kept_nodes) == ([], set())
