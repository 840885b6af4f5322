"""Membership, time limits and preemption policy, each set on an ancestor of the queue in use."""

import pytest

from pyroclast.api import names, policy
from pyroclast.api.queue import NODE_GROUP_LIMITS
from pyroclast.api.remedies import Action
from pyroclast.api.submitter import GROUPS, USER
from pyroclast.api.waits import Cause
from pyroclast.gpus.shares import models_of
from scheduler.config.queue_warnings import queue_warnings
from tests.scheduler.world import World, conf

EVICTING = conf(actions="preempt, reclaim")


def organisation(settings, configuration=None):
    world = World(configuration)
    world.node(cpu=4)
    world.queue("org", annotations=settings)
    world.queue("team", parent="org")
    return world


def of(user, groups=""):
    return {"annotations": {USER: user, GROUPS: groups}}


def test_only_members_start_and_an_equal_job_of_a_stranger_holds_nobody_up():
    world = organisation({policy.ALLOWED_GROUPS: "vision"})
    world.job("stranger", queue="team", cpu=1, group=of("bob"))
    world.job("plain", queue="team", cpu=1)
    world.job("member", queue="team", cpu=1, group=of("ada", "other,vision"))
    world.run(5)
    assert world.running().keys() == {"member"}
    assert world.wait("stranger").cause is Cause.NOT_A_MEMBER
    assert "user bob is not one" in world.wait("stranger").summary
    assert "charged to namespace:default" in world.wait("plain").summary

    world.queue("org", annotations={policy.ALLOWED_USERS: "bob, namespace:default"})
    world.run(5)
    assert world.running().keys() == {"member", "stranger", "plain"}


def test_work_that_is_declared_to_run_past_a_new_limit_waits_and_says_so():
    world = organisation({policy.MAX_RUN_TIME: "30m"})
    world.job("long", queue="team", cpu=1, estimate=3600)
    world.job("short", queue="team", cpu=1, estimate=1800)
    world.run(5)
    assert world.running().keys() == {"short"}
    assert world.wait("long").cause is Cause.OVER_TIME_LIMIT
    assert "raise the time limit of queue org to 1h" in world.wait("long").advice
    world.queue("org", annotations={policy.MAX_RUN_TIME: "1h"})
    world.run(5)
    assert world.running().keys() == {"long", "short"}


@pytest.mark.parametrize(("limit", "backfills"), [("5m", True), ("2h", False), (None, False)])
def test_the_limit_serves_backfill_as_the_run_time(limit, backfills):
    world = organisation({policy.MAX_RUN_TIME: limit} if limit else {})
    world.nodes(3, cpu=4)
    world.job("running", cpu=4, estimate=3600, runs_for=3600)
    world.run(1)
    world.job("large", 3, queue="team", cpu=4)
    world.run(60)
    assert world.fresh_wait("large").held
    world.job("small", 2, queue="team", cpu=4)
    world.run(5)
    assert ("small" in world.running()) == backfills


PLEAS = [
    {"annotations": {names.PREEMPTABLE: "false"}},
    {"annotations": {names.COOLDOWN_TIME: "999h"}},
    {"priorityClassName": "system-node-critical"},
    {"group": {"annotations": {names.PREEMPTABLE: "false"}}},
]


def contest(settings, seconds=60, **plea):
    world = organisation(settings, EVICTING)
    world.job("low", queue="team", cpu=4, **plea)
    world.run(1)
    world.job("high", queue="team", cpu=4, priority=100)
    world.run(seconds)
    return world


@pytest.mark.parametrize("plea", PLEAS)
def test_a_user_cannot_opt_out_of_a_preemptible_queue(plea):
    assert contest({}, **plea).running().keys() == {"low"}
    world = contest({}, **plea)
    world.queue("org", annotations={policy.PREEMPTIBLE: "true"})
    world.run(60)
    assert world.running().keys() == {"high"}


def test_nothing_is_evicted_from_a_queue_that_is_not_preemptible():
    plea = {"annotations": {names.PREEMPTABLE: "true"}}
    assert contest({policy.PREEMPTIBLE: "false"}, 9000, **plea).running().keys() == {"low"}


@pytest.mark.parametrize("own", ["0s", "999h"])
def test_the_minimum_run_time_holds_whatever_the_pod_says_and_across_a_restart(own):
    world = contest({policy.MIN_RUN_TIME: "10m"}, annotations={names.COOLDOWN_TIME: own})
    assert world.fresh_wait("high").cause is Cause.EVICTING
    world.restart()
    world.run(530)
    assert world.running().keys() == {"low"}
    world.run(60)
    assert world.running().keys() == {"high"}


def test_a_priority_above_the_highest_counts_as_the_highest():
    world = organisation({policy.MAX_PRIORITY: "priority-50"}, EVICTING)
    world.job("at", queue="team", cpu=4, priority=50)
    world.run(1)
    world.job("next", queue="team", cpu=4, priority=50)
    world.run(1)
    world.job("above", queue="team", cpu=4, priority=1000)
    world.run(60)
    assert world.running().keys() == {"at"}
    assert Action.RAISE_PRIORITY not in [each.action for each in world.fresh_wait("above").remedies]
    world.finish("at")
    world.run(5)
    assert world.running().keys() == {"next"}


@pytest.mark.parametrize(
    ("queue", "cure", "said"),
    [
        ({"annotations": {NODE_GROUP_LIMITS: "{}"}}, conf("nodegroup"), "the plugin nodegroup"),
        ({"affinity": {"nodeGroupAffinity": {}}}, conf("nodegroup"), "spec.affinity"),
        ({"deserved": {"cpu": 1}}, conf("capacity", without=["proportion"]), "spec.deserved"),
        ({"annotations": {policy.MIN_RUN_TIME: "1m"}}, EVICTING, "the action preempt or reclaim"),
        ({"annotations": {policy.PREEMPTIBLE: "true"}}, EVICTING, "the action preempt or reclaim"),
    ],
)
def test_a_setting_that_the_configuration_ignores_is_found(queue, cure, said):
    def warnings(configuration):
        world = World(configuration)
        return queue_warnings(world.queue("q", **queue), world.engine, set)

    (found,) = warnings(None)
    assert said in found
    assert warnings(cure) == []


def test_so_are_misspelt_keys_models_and_classes():
    world = World()
    settings = {policy.GPU_QUOTA: "H100=1,H10O=1,gpus=2", policy.MAX_PRIORITY: "nope"}
    queue = world.queue("q", annotations=settings | {"pyroclast.io/max-runing-jobs": "1"})
    key, priority, model = queue_warnings(queue, world.engine, lambda: {"H100-80GB-HBM3"})
    assert "did you mean pyroclast.io/max-running-jobs?" in key
    assert "no PriorityClass nope" in priority
    assert model.endswith("no node has a GPU of model H10O; did you mean H100?")


def test_so_is_a_quota_that_misses_nodes_of_no_known_model():
    def warnings(quota, **node):
        world = World()
        queue = world.queue("q", annotations={policy.GPU_QUOTA: quota})
        nodes = [world.node("a", cards=1), world.node("b", **node)]
        return queue_warnings(queue, world.engine, lambda: models_of(nodes))

    unlabelled = {"resources": {"nvidia.com/gpu": 8}}
    assert "lack the label nvidia.com/gpu.product" in warnings("T4=1", **unlabelled)[0]
    assert warnings("T4=1,gpus=4", **unlabelled) == warnings("T4=1") == []
