"""On random full clusters, every reason is true when asked, and its advice starts the job."""

import os
import re
from math import inf

import msgspec
import pytest

from pyroclast.api.cordons import QUARANTINED
from pyroclast.api.core import NODES
from pyroclast.api.maintenance import schedule_of
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.remedies import Action
from pyroclast.api.requests import pod_request
from pyroclast.api.stored_waits import from_condition, to_condition
from pyroclast.api.waits import Cause, Wait
from tests.scheduler.engine.explain.advice import Follower
from tests.scheduler.engine.explain.full_clusters import SPECIAL, FullCluster, LimitedCluster

FIRST = int(os.environ.get("PYROCLAST_FIRST_SEED", "16"))
"""The few seeds from here on have services in the way, and limits whose use changes."""
SEEDS = range(FIRST, FIRST + int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "8")))
CLUSTERS = [(FullCluster, seed) for seed in SEEDS]
CLUSTERS += [(LimitedCluster, seed) for seed in SEEDS[: len(SEEDS) // 3]]
MOST_REASONS = 10
NO_NODES = {Cause.CLUSTER_FULL, Cause.FRAGMENTED, Cause.CONSTRAINTS}


def obstacle(wait):
    """Equal for two reasons of which the second is not a further one."""
    return (
        "nodes" if wait.cause in NO_NODES else (wait.cause, wait.queue, wait.resource, wait.behind)
    )


def node_groups(wait):
    """A queue's limit in a node group and its capability are two limits with one reason code."""
    return {ref.name for each in wait.remedies for ref in each.objects if ref.kind == "NodeGroup"}


def ask(cluster, name):
    """The job's reason, checked against the cluster's objects."""
    wait = cluster.world.run().fresh_wait(name)
    assert wait, f"{name} waits without a reason"
    assert wait.remedies
    assert wait.at == cluster.world.now
    sent = msgspec.json.encode(wait)
    assert msgspec.json.decode(sent, type=Wait) == wait
    assert from_condition(to_condition(wait, wait.at)).remedies == wait.remedies
    assert b"secret" not in sent
    assert not re.search(r"\(s\)|\s-\d|\b0 [A-Z]|\d cpu|\d (volcano|nvidia)\.", wait.message())
    if not cluster.world.engine.reservations.every():
        check_numbers(cluster, name, wait)
    if wait.behind and wait.behind.name and not wait.reserved_for:
        theirs = cluster.world.fresh_wait(wait.behind.name)
        assert theirs.cause.clause in wait.summary or theirs.reserved_for
    return wait


def is_open(node, now, run_time):
    in_time = all(now + run_time <= each.start for each in schedule_of(node, now).windows)
    return in_time and QUARANTINED not in node.metadata.annotations


def check_numbers(cluster, name, wait):
    world, spec, running = cluster.world, cluster.specs[name], cluster.running()
    groups = world.objects[POD_GROUPS]
    started = {pod.group_key for pod in world.pods() if pod.spec.node_name}
    further = f"default/{name}" in started
    need = spec.cpu if further else spec.cpu * (spec.minimum or spec.replicas) + spec.launcher
    if wait.resource != "cpu" or (further and spec.launcher):
        return
    if wait.cause is Cause.QUEUE_LIMIT and wait.remedies[-1].action is Action.RAISE_CAPABILITY:
        if wait.queue == "org" and any(each["guarantee"] for each in cluster.queues.values()):
            return
        under = ("a", "b") if wait.queue == "org" else (wait.queue,)
        pods = (pod for pod in running if groups[pod.group_key].queue in under)
        taken = sum(pod_request(pod.spec)["cpu"] for pod in pods)
        limit = cluster.queues[wait.queue]["limits"]["cpu"]
        assert (wait.short_by, wait.remedies[-1].amount) == (taken + need - limit, taken + need)
        assert (
            f"limited to {limit / 1000:g} CPUs; {f'{taken / 1000:g}' if taken else 'none'} "
            in wait.summary
        )
    elif wait.cause is Cause.CLUSTER_FULL and not (
        spec.limits or spec.launcher or cluster.node_groups
    ):
        nodes = {
            node.key: int(node.status.allocatable["cpu"]) * 1000
            for node in world.objects[NODES].values()
            if spec.zone in ("", node.metadata.labels["zone"])
            and is_open(node, world.now, spec.estimate or inf)
            and node.spec.taints in ([], [SPECIAL] * spec.tolerates)
        }
        used = sum(pod_request(p.spec)["cpu"] for p in running if p.spec.node_name in nodes)
        assert wait.short_by == need - (sum(nodes.values()) - used)


@pytest.mark.parametrize(("made", "seed"), CLUSTERS)
def test_every_reason_is_true_right_after_a_change(made, seed):
    cluster = made(seed)
    rng, world = cluster.rng, cluster.world
    world.terminate_for = 0
    for _ in range(4):
        if running := cluster.running():
            cluster.withdraw(rng.choice(running).group_key)
        limits = cluster.queues[queue := rng.choice(list(cluster.queues))]["limits"]
        if "cpu" in limits:
            limits["cpu"] += 1000
            cluster.put_queue(queue)
        world.run(0.5)
        for name in reversed(cluster.waiting()):
            if world.engine.status(f"default/{name}").waiting or not world.admitted(name):
                ask(cluster, name)


@pytest.mark.parametrize(("made", "seed"), CLUSTERS)
def test_doing_what_the_advice_says_starts_the_job(made, seed):
    """The cluster is made again for each remedy of the first reason."""
    cluster = made(seed)
    name = cluster.rng.choice(cluster.waiting())
    for index in range(len(ask(cluster, name).remedies)):
        follow(Follower(made(seed) if index else cluster, name), index)


def follow(user, index):
    cluster, story, reasons = user.cluster, [], 0
    while reasons < MOST_REASONS and len(story) < 100:
        wait = ask(cluster, user.name)
        remedy, index = wait.remedies[index], 0
        reasons += remedy.action is not Action.REMOVE_AHEAD  # there may be many ahead of it
        story.append(f"{user.name}: {wait.message()} -> {remedy.action}")
        before = progress(cluster)
        if remedy.action.is_waiting and remedy.action is not Action.WAIT_UNTIL:
            wait_it_out(user, wait, story)
        elif not user.do(remedy):
            return
        if user.started():
            return
        others_started = progress(cluster) - before
        after = ask(cluster, user.name)
        same = obstacle(after) == obstacle(wait) and after.reserved_for == wait.reserved_for
        again = remedy.action in (each.action for each in after.remedies)
        in_vain = same and again and not (others_started or remedy.more or wait.behind)
        assert not in_vain or has_other_objects(remedy, after), "\n".join([*story, after.message()])
    raise AssertionError("\n".join(story))


def progress(cluster):
    return {(pod.metadata.uid, pod.spec.node_name) for pod in cluster.world.pods()}


def has_other_objects(remedy, after):
    """As when a second limit of one queue is met, or the next of a gang's pods is stuck."""
    (new,) = (each for each in after.remedies if each.action is remedy.action)
    return new.objects != remedy.objects


def wait_it_out(user, wait, story):
    """Work ends, round after round, until the job starts or is told something else."""
    cluster, idle = user.cluster, 0
    services = {p.key for p in cluster.running() if p.spec.restart_policy == "Always"}
    while idle < 2:
        idle = 0 if user.let_work_end() else idle + 1
        if user.started():
            return
        if not (now := ask(cluster, user.name)).ends_by_itself:
            new = {p.key for p in cluster.running() if p.spec.restart_policy == "Always"} - services
            further = obstacle(now) != obstacle(wait) or wait.behind
            further = further or node_groups(now) != node_groups(wait)
            # A job that was admitted meanwhile may turn out never to fit, and keep its quota.
            further = further or now.remedies[0].action is Action.REMOVE_AHEAD
            assert further or new, "\n".join([*story, now.message()])
            return
    raise AssertionError("\n".join([*story, f"It waits for ever: {now.message()}"]))
