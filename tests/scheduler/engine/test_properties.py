"""What must hold of any workload, on seeded random clusters, as a separate checker judges it."""

import os
from copy import deepcopy
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from pyroclast.api.core import NODES, NodeSpec
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.pod import PODS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.waits import Cause
from scheduler.engine.placement.placer import Placer
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine import checker, limits_checker
from tests.scheduler.world import World, conf

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "10")))
STATED_RULES = {
    Cause.ROOM_HELD,
    Cause.EVICTING,
    Cause.QUEUE_LIMIT,
    Cause.OVER_CAPABILITY,
    Cause.PROMISED,
    Cause.IN_LINE,
}


def random_world(rng, actions, world=None):
    world = world or World(conf(actions=actions))
    for index in range(rng.randint(1, 4)):
        labels = {"rack": f"r{index % 2}"}
        size = rng.choice([8192, 16384])
        world.node(
            f"n{index}",
            cpu=rng.choice([4, 8]),
            cards=rng.randint(0, 3),
            card_memory=size,
            labels=labels,
        )
    for rack in ("r0", "r1"):
        members = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": rack}}}}]
        world.put(
            HYPER_NODES, {"metadata": {"name": rack}, "spec": {"tier": 1, "members": members}}
        )
    world.queue("org", capability={"cpu": rng.choice([8, 100])})
    world.queue("a", parent="org", weight=rng.randint(1, 3))
    world.queue("b", parent="org", capability={"cpu": 8})
    return world


def random_pod(rng):
    pod = {"cpu": rng.choice([1, 1, 2])}
    if rng.random() < 0.6:
        memory, cores = rng.choice([None, 2000, 5000, 9000]), rng.choice([None, None, 30, 100])
        pod["limits"] = vgpu(memory, cards=rng.choice([1, 1, 1, 2]), cores=cores)
    if rng.random() < 0.15:
        pod["nodeSelector"] = {"rack": "r0"}
    return pod


def random_job(rng):
    tasks = {role: (rng.randint(1, 2), random_pod(rng)) for role in "xy"[: rng.randint(1, 2)]}
    runs_for = rng.choice([7, 45, 300])
    job = {
        "tasks": tasks,
        "queue": rng.choice(["a", "b", "default"]),
        "priority": rng.choice([0, 0, 1, 2]),
        "runs_for": runs_for,
        "estimate": rng.choice([None, runs_for]),
    }
    if len(tasks) == 1 and rng.random() < 0.4:
        job["minimum"] = 1
    if rng.random() < 0.2:
        job["group"] = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    return job


def feasible_jobs(seed, actions, count):
    """Jobs that the checker can place, every pod of them, on the empty cluster."""
    rng, jobs = Random(seed), []
    empty = random_world(Random(seed), actions)
    while len(jobs) < count:
        job = random_job(rng)
        empty.job("probe", **deepcopy(job) | {"minimum": None})
        if checker.can_place(empty, "probe"):
            jobs.append(job)
    return jobs


def check_always(world):
    checker.check_nothing_overcommitted(world)
    checker.check_one_unacknowledged_pod_a_node(world)
    checker.check_within_racks(world)


def check_at_rest(world):
    """Pods end only on whole seconds, so half-way between, all that was decided is done."""
    if any(pod.terminating for pod in world.pods()) or not world.at_rest():
        return
    checker.check_no_partial_gang(world)
    for name, job in world.jobs.items():
        if not (job.finished or job.done or name in world.running()) and checker.can_place(
            world, name
        ):
            assert world.fresh_wait(name).cause in STATED_RULES, (name, world.wait(name))


@pytest.mark.parametrize("actions", ["", "preempt, reclaim"], ids=["plain", "evicting"])
@pytest.mark.parametrize("seed", SEEDS)
def test_any_finite_workload_runs_safely_to_its_end(seed, actions):
    rng = Random(seed)
    world = random_world(Random(seed), actions)
    world.after_step = lambda: check_always(world)
    for index, job in enumerate(feasible_jobs(seed, actions, 16)):
        world.later(rng.randint(0, 60), lambda n=f"j{index}", job=job: world.job(n, **job))
    world.run(0.5)
    while len(world.jobs) < 16 or not all(job.finished for job in world.jobs.values()):
        check_at_rest(world.run(rng.randint(1, 40)))
        if rng.random() < 0.05:
            world.restart()
        assert world.elapsed < 16 * 3 * 300, {
            n: world.wait(n) for n, j in world.jobs.items() if not j.finished
        }
    assert len(world.evicted()) < 100
    world.run(60)
    assert not world.engine.reservations.by_group
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


def test_preemption_and_reclaim_of_different_resources_do_not_feed_each_other():
    test_any_finite_workload_runs_safely_to_its_end(196, "preempt, reclaim")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_backlog_of_gangs_and_small_jobs_runs_safely_to_its_end(seed):
    """Jobs last minutes or a day, and the pods of a gang end one after another."""
    rng, unit = Random(seed), (60, 3600, 20_000)[seed % 3]
    world = World(conf(actions="preempt, reclaim" if seed % 2 else ""))
    for index in range(6):
        world.node(f"n{index}", cpu=8 if index == seed % 12 else 4)
    for name in "ab":
        world.queue(name, weight=rng.randint(1, 3))
    world.after_step = lambda: checker.check_nothing_overcommitted(world)
    for index in range(24):
        pods, cpu = rng.choice([(1, 1), (1, 1), (2, "500m"), (1, 4), (2, 4), (3, 4), (6, 4)])
        runs_for = unit * rng.choice([0.5, 1, 4])
        options = {"queue": rng.choice(["a", "b", "default"]), "priority": rng.choice([0, 0, 0, 1])}
        options |= {"runs_for": runs_for, "estimate": rng.choice([None, None, runs_for])}
        world.job(f"j{index}", pods, cpu=cpu, **options)
        world.run(unit * rng.random() / 4)
        if gangs := sorted(name for name, pods in world.running().items() if pods > 1):
            for place, pod in enumerate(world.pods(rng.choice(gangs)) if index % 3 == 0 else ()):
                world.later(place * rng.choice([5, 50]), lambda pod=pod: world.end(pod))
    world.run(24 * 3 * 4 * unit)
    assert not {name: world.wait(name) for name, job in world.jobs.items() if not job.finished}
    for pod in world.pods():
        world.remove(PODS, pod.key)
    parts = world.run(86_400).engine.parts
    kept = (parts.reservations, parts.starvation.groups, parts.attempt.preempt._delay)
    tables = (each for part in kept for each in vars(part).items() if each[0] != "_windows")
    assert not [name for name, table in tables if isinstance(table, dict | set | list) and table]
    assert world.engine.cluster.timers.next() is None
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


def limited_world(seed):
    rng, world = (
        Random(seed),
        World(conf(actions=("", "preempt, reclaim", "consolidate")[seed % 3])),
    )
    for index, model in enumerate(["H100", "A10", *rng.sample(["H100", "A10", "T4"], 2)]):
        size, labels = rng.choice([8192, 16384]), {"rack": f"r{index % 2}"}
        cards = rng.randint(1, 3)
        world.node(
            f"n{index}", cpu=8, cards=cards, card_memory=size, card_type=model, labels=labels
        )
    for name in ("org", "a", "b"):
        quota = rng.choice(["", "H100=2", "H100=1.5,A10=2,T4=0", "gpus=3", "A10=1,gpus=4"])
        per_user = rng.choice(["", "", "running=1", "gpus=2,running=3", "cpu=5"])
        parent = {} if name == "org" else {"parent": "org"}
        fifo = {"dequeueStrategy": "fifo"} if rng.random() < 0.2 else {}
        world.queue(name, annotations={GPU_QUOTA: quota, PER_USER: per_user}, **parent, **fifo)
    return world


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_gpu_quotas_and_per_user_limits_are_never_passed_and_stop_no_work_that_fits(seed):
    rng, world, empty = Random(seed), limited_world(seed), limited_world(seed)
    world.after_step = lambda: (check_always(world), limits_checker.check_within_limits(world))
    for index in range(16):
        job = random_job(rng) | {"queue": rng.choice("ab"), "user": rng.choice("uuvw"), "group": {}}
        empty.job("probe", **deepcopy(job) | {"minimum": None})
        if limits_checker.can_place(empty, "probe"):
            world.later(rng.randint(0, 60), lambda n=f"j{index}", job=job: world.job(n, **job))
    world.run(0.5)
    while world.elapsed < 61 or not all(job.finished for job in world.jobs.values()):
        world.run(rng.randint(1, 40))
        waiting = [n for n, j in world.jobs.items() if not (j.finished or j.started)]
        settled = world.at_rest() and not any(pod.terminating for pod in world.pods())
        for name in waiting if settled and not world.engine.reservations.every() else ():
            if (wait := world.fresh_wait(name)).cause is not Cause.IN_LINE:
                assert not wait.cause.standing, (name, wait)
                assert not limits_checker.can_place(world, name), (name, wait)
        if rng.random() < 0.05:
            world.restart()
        assert world.elapsed < 16 * 3 * 300, {name: world.wait(name) for name in waiting}
    for accounts in world.run(60).engine.cluster.queues.accounts.of_queue.values():
        for each in accounts.values():
            assert not any((*each.charged.values(), *each.held.values(), *each.expected.values()))


def mishap(world, rng):
    pods, node = world.pods(), rng.choice(list(world.objects[NODES].values()))
    name = rng.choice(pods).metadata.name if pods else ""
    match rng.randrange(7):
        case 0 if name and not world.get(name).finished:
            world.delete(name)
        case 1:
            world.failing_binds[name] += rng.randint(1, 9)
        case 2:
            world.refusals[name] += rng.randint(1, 3)
        case 3:
            world.silent_nodes.add(node.key)
            world.later(rng.choice([5, 100]), lambda: world.silent_nodes.discard(node.key))
        case 4:
            world.remove(NODES, node.key)
            for pod in [p for p in pods if p.spec.node_name == node.key and not p.finished]:
                world.delete(pod)
            world.run(rng.choice([0, 20])).put(NODES, node)
        case 5:
            world.put(NODES, replace(node, spec=NodeSpec(unschedulable=True)))
            world.run(rng.choice([0, 20])).put(NODES, node)
        case 6:
            world.run().restart()


@pytest.mark.parametrize("seed", SEEDS)
def test_mishaps_leave_no_work_undone_and_nothing_in_the_cluster_state(seed):
    rng, actions = Random(seed), "preempt, reclaim" if seed % 2 else ""
    world = random_world(Random(seed), actions)
    for index, job in enumerate(feasible_jobs(seed, actions, 10)):
        world.later(rng.randint(0, 60), lambda n=f"j{index}", job=job: world.job(n, **job))
    for _ in range(30):
        mishap(world.run(rng.randint(0, 15)), rng)
        check_always(world)
    world.after_step = lambda: check_always(world)
    world.run(20_000)
    assert not {name: world.wait(name) for name, job in world.jobs.items() if not job.finished}
    assert ledger(world.engine.cluster) == ledger(fresh_engine(world).cluster)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rolled_back_trial_changes_nothing(seed):
    world = random_world(Random(seed), "")
    for index, job in enumerate(feasible_jobs(seed, "", 10)):
        world.job(f"j{index}", **job | {"runs_for": None})
    engine = world.run(40).engine
    cluster, placer = engine.cluster, Placer(engine.cluster, engine.profile)
    before = ledger(cluster)
    for group in cluster.groups.values():
        batch = list(group.waiting.values())
        with cluster.trial():
            for member in list(group.placed.values()):
                cluster.remove(member)
            for reservation in engine.reservations.by_group.values():
                engine.reservations.lift(reservation)
            for member in batch:
                placer.place(member)
        engine.parts.reserve.plan(group, batch)
        assert ledger(cluster) == before


def fresh_engine(world):
    world.restart()
    return world.run().engine


def ledger(cluster):
    """All that placements change, as plain values."""
    cards, rows = cluster.cards, sorted(cluster.nodes.rows.items())
    arrays = [
        *dict(sorted(cluster.nodes.free.items())).values(),
        cards.free_memory,
        cards.free_cores,
    ]
    arrays += [cards.tenants, cards.room, cards.closed]
    totals = {
        (name, total): {
            resource: value for resource, value in getattr(queue, total).items() if value
        }
        for name, queue in cluster.queues.by_name.items()
        for total in ("charged", "surplus", "leaving", "asking", "expected", "coming", "held")
    }
    places = {uid: (m.row, m.assignment) for uid, m in cluster.members.items()}
    columns = [[np.asarray(array[row]).tolist() for _, row in rows] for array in arrays]
    return columns, totals, places, {name for name, value in cluster.promised.items() if value}
