"""The plugin usage: its filter, its score, and which changes of load wake waiting work."""

import os
import random

import pytest

from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from scheduler.arrays import EVERY_ROW
from scheduler.engine.calls import Reply
from scheduler.plugins.usage import Usage
from tests.scheduler.plugins.load.measured import CheckedMeasuredWorld, MeasuredWorld, measuring


def one_node(cpu, memory=10, plugin="usage", **options):
    world = MeasuredWorld(measuring(plugin, **options))
    world.node(cpu=10, memory="10Gi")
    world.cpu, world.memory = {"node-0": cpu}, {"node-0": memory}
    return world


def score(world):
    (usage,) = (each for each in world.engine.profile.shape_scorers if isinstance(each, Usage))
    return usage.score_shape(None, EVERY_ROW)[world.engine.cluster.nodes.rows["node-0"]]


@pytest.mark.parametrize(
    ("cpu", "memory", "starts"),
    [(81, 10, False), (80, 80, True), (10, 80.1, False), (95, "NaN", False), ("NaN", 10, True)],
)
def test_a_node_strictly_over_a_threshold_gets_no_pod(cpu, memory, starts):
    world = one_node(cpu, memory)
    world.job("job", cpu=1)
    assert bool(world.run(5).running()) is starts


@pytest.mark.parametrize("cpu", ["NaN", "+Inf", -5])
def test_a_reading_that_means_nothing_scores_nothing(cpu):
    assert score(one_node(cpu).run(1)) == 0


def test_the_score_is_the_weighted_idle_share():
    arguments = {"usage.weight": 2, "cpu.weight": 3, "memory.weight": 1}
    world = one_node(20, 60, {"name": "usage", "arguments": arguments})
    assert score(world.run(1)) == pytest.approx(200 * (3 * 0.8 + 0.4) / 4)


@pytest.mark.parametrize(
    ("load", "estimator", "template", "added"),
    [
        pytest.param(10, {}, {"cpu": 2}, 0.14, id="request"),
        pytest.param(10, {"burst_ratio": 0.5}, {"cpu": 2, "limits": {"cpu": 4}}, 0.24, id="burst"),
        pytest.param(60, {}, {"cpu": 2}, 0.168, id="at risk"),
        pytest.param(60, {"risk_factor": 3}, {"cpu": 2}, 0.2, id="capped at its limit"),
        pytest.param(10, {"be_cpu": 500}, {}, 0.05, id="best effort"),
    ],
)
def test_a_new_pod_counts_by_its_estimate_until_the_samples_show_it(
    load, estimator, template, added
):
    arguments = {"memory.weight": 0, "usage.weight": 1, "estimator": estimator}
    world = one_node(load, plugin={"name": "usage", "arguments": arguments})
    world.job("job", **template)
    assert score(world.run(20)) == pytest.approx(100 - load - 100 * added)
    assert score(world.run(50)) == pytest.approx(100 - load)


def test_a_burst_of_pods_spreads_over_the_idle_nodes():
    world = MeasuredWorld(measuring("usage", without=["nodeorder", "binpack"]))
    world.nodes(3, cpu=10)
    world.cpu = {"node-0": 70, "node-1": 10, "node-2": 12}
    world.job("burst", 6, cpu=1)
    assert sorted(world.run(1).bound().values()) == ["node-1"] * 3 + ["node-2"] * 3


def test_without_its_predicate_it_only_scores():
    world = one_node(99, plugin={"name": "usage", "enablePredicate": False})
    world.job("job", cpu=1)
    assert world.run(1).running() == {"job": 1}


def test_a_waiting_job_names_the_busy_node_evicts_nothing_and_starts_when_it_cools():
    world = one_node(10, actions="preempt")
    world.job("low", cpu=10)
    world.run(1).cpu["node-0"] = 90
    world.run(30).job("high", cpu=1, priority=9)
    wait = world.run(100).wait("high")
    assert (wait.cause, wait.ends_by_itself, world.evicted()) == (Cause.OVERLOADED, True, [])
    assert "without node node-0, which is over the threshold of 80% CPU use." in wait.summary

    world.finish("low")
    world.cpu["node-0"] = 50
    assert world.run(30).running() == {"high": 1}


def full_cluster(kind=MeasuredWorld):
    """Three nodes are full, the fourth is empty but busy, and forty jobs wait."""
    world = kind(measuring("usage"))
    world.nodes(4, cpu=4)
    world.cpu = {"node-0": 30, "node-1": 40, "node-2": 50, "node-3": 95}
    for index in range(52):
        world.group(f"job-{index}")
        world.pod(f"job-{index}", group=f"job-{index}", cpu=1)
    return world.run(100)


def test_in_a_full_cluster_the_reason_points_to_the_busy_node():
    wait = full_cluster().fresh_wait("job-12")
    assert wait.cause is Cause.CLUSTER_FULL
    assert "fit now with node node-3, which is over the threshold of 80% CPU use." in wait.summary
    assert Action.WAIT_FOR_LOAD in [each.action for each in wait.remedies]


def test_only_a_node_that_cools_has_the_backlog_tried_and_only_until_it_is_full():
    world = full_cluster()
    attempts = world.engine.attempts
    for load in (60, 75, 55):
        world.cpu |= {"node-0": load, "node-3": load + 30}
        world.run(30)
    assert world.engine.attempts == attempts

    world.cpu["node-0"] = 90
    world.run(30).end(next(pod for pod in world.pods() if pod.spec.node_name == "node-1"))
    assert len(world.run(1).bound()) == 12
    assert world.engine.attempts - attempts < 8

    attempts, world.cpu["node-3"] = world.engine.attempts, 20
    assert len(world.run(30).bound()) == 16
    assert world.engine.attempts - attempts < 12


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "1"))))
def test_no_change_of_load_leaves_waiting_what_could_start(seed):
    rng, world = random.Random(seed), CheckedMeasuredWorld(measuring("usage", actions="preempt"))
    world.nodes(4, cpu=4)
    for index in range(16):
        size, priority = rng.choice((1, 1, 2, 5)), rng.choice((0, 0, 5))
        world.job(f"job-{index}", size, cpu=2, priority=priority, runs_for=rng.uniform(30, 90))
    for _ in range(12):
        world.cpu = {f"node-{i}": rng.choice((20, 50, 90, "NaN")) for i in range(4)}
        world.run(30)
    world.cpu = {}
    world.run(900)
    assert all(job.finished for job in world.jobs.values())


def test_a_new_engine_waits_for_its_first_samples():
    world = full_cluster()
    world.answer_after = 2
    world.restart()
    assert "node-3" not in world.run(10).bound().values()


def test_a_source_that_hangs_holds_work_only_for_a_moment():
    world = one_node(99)
    world.answer_after = 60
    world.job("job", cpu=1)
    assert (world.run(2.9).running(), world.run(0.2).running()) == ({}, {"job": 1})
    world.run(50)
    assert len(world.calls) == 2


def test_when_the_source_fails_the_load_is_unknown():
    world = one_node(99)
    world.job("job", cpu=1)
    world.run(5).answer = lambda _: Reply(error="answered with status 503")
    assert (world.run(30).running(), score(world)) == ({"job": 1}, 0)
    assert world.sampler.problem == "answered with status 503"


def test_a_sample_gets_too_old_between_rounds():
    world = one_node(99, metrics={"interval": "1h"})
    world.job("job", cpu=1)
    assert (world.run(290).running(), world.run(70).running()) == ({}, {"job": 1})
