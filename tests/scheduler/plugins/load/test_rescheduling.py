"""The plugin rescheduling, with the action shuffle: which pods move, and how many."""

import pytest

from pyroclast.api import names
from scheduler.config.review import review
from scheduler.engine.decisions import Evict, Move
from scheduler.plugins.pdb import BUDGETS
from tests.scheduler.engine.actions.consolidate.services import MOVABLE
from tests.scheduler.plugins.load.measured import MeasuredWorld, measuring

ROUND = 301


def rescheduling(low=None, target=None, **switches):
    params = {
        "thresholds": low or {"cpu": 20, "memory": 20},
        "targetThresholds": target or {"cpu": 70, "memory": 70},
    }
    strategies = [{"name": "lowNodeUtilization", "params": params}]
    arguments = {"metricsPeriod": "5m", "strategies": strategies}
    return {"name": "rescheduling", "arguments": arguments, **switches}


def hot_and_cold(plugin=None, actions="shuffle", hot=90, cold=10, **settings):
    world = MeasuredWorld(measuring(plugin or rescheduling(), actions=actions, **settings))
    world.node("hot", cpu=20)
    world.node("cold", cpu=20)
    world.cpu = {"hot": hot, "cold": cold}
    return world


def web(world, pods=6, **template):
    """Each pod has 15% of the hot node."""
    world.service("web", *["hot"] * pods, cpu=3, **template)
    return world


def test_the_lowest_priorities_move_until_the_node_is_under_its_target():
    world = hot_and_cold()
    for priority in (5, 2, 4, 1, 3, 6):
        world.service(f"p{priority}", "hot", cpu=3, priority=priority)
    assert world.run(299).moved() == []
    assert world.run(5).moved() == ["p1-0", "p2-0"]
    assert (world.places("p1"), world.places("p2")) == (["cold"], ["cold"])
    assert world.decided(Move)[0].cause == "node hot is over its target load"
    world.assert_nothing_is_reserved()


def test_at_equal_priority_the_lowest_qos_class_goes_first():
    world = hot_and_cold(hot=80)
    world.service("guaranteed", "hot", limits={"cpu": 3, "memory": "1Gi"})
    world.service("burstable", "hot", cpu=3)
    world.service("best-effort", "hot")
    assert world.run(ROUND).moved() == ["best-effort-0", "burstable-0"]


def test_no_cold_node_is_taken_over_its_target():
    world = web(hot_and_cold(rescheduling(target={"cpu": 30})))
    assert len(world.run(ROUND).moved()) == 1


def test_the_number_of_pods_is_a_load_too():
    world = hot_and_cold(rescheduling({"pods": 20}, {"pods": 50}), hot=10)
    world.node("hot", cpu=20, pods=8)
    assert len(web(world).run(ROUND).moved()) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"cold": "NaN"},
        {"hot": "NaN"},
        {"cold": 20},
        {"hot": 70},
        {"actions": ""},
        {"plugin": rescheduling(enabledVictim=False)},
        {"movesPerHour": 0},
    ],
    ids=str,
)
def test_nothing_moves_without_a_hot_node_a_cold_one_the_action_and_a_budget(options):
    assert web(hot_and_cold(**options)).run(ROUND).decided(Evict) == []


@pytest.mark.parametrize(
    "template",
    [
        {"kind": "Job"},
        {"annotations": {names.PREEMPTABLE: "false"}},
        {"annotations": {names.COOLDOWN_TIME: "1h"}},
        {"priorityClassName": "system-node-critical"},
        {"nodeSelector": {"kubernetes.io/hostname": "hot"}},
        {"minimum": 6},
    ],
    ids=str,
)
def test_pods_stay_that_would_lose_work_are_protected_or_have_nowhere_to_go(template):
    world = web(hot_and_cold(), **template)
    world.group("bare")
    world.pod("bare", group="bare", cpu=1, nodeName="hot", annotations=MOVABLE)
    assert world.run(ROUND).decided(Evict) == []


@pytest.mark.parametrize(("opted_in", "node"), [({}, "hot"), (MOVABLE, "cold")])
def test_a_job_moves_if_it_opts_in_and_then_with_its_whole_gang(opted_in, node):
    world = hot_and_cold(hot=75)
    world.node("cold", cpu=0)
    world.job("gang", 3, cpu=3, annotations=opted_in)
    world.run(1).node("cold", cpu=20)
    assert world.run(ROUND + 5).places("gang") == [node] * 3


def test_a_gang_keeps_its_minimum_and_a_disruption_budget_holds_over_the_round():
    assert len(web(hot_and_cold(), minimum=5).run(ROUND).moved()) == 1

    world = web(hot_and_cold())
    spec = {"selector": {"matchLabels": {"app": "web"}}}
    status = {"currentHealthy": 6, "disruptionsAllowed": 1}
    world.put(BUDGETS, {"metadata": {"name": "web"}, "spec": spec, "status": status})
    assert len(world.run(ROUND).moved()) == 1


def test_the_new_places_are_kept_from_a_backlog():
    world = web(hot_and_cold())
    world.replace_after = 20
    world.run(ROUND)
    for index in range(30):
        world.job(f"job-{index}", cpu=1)
    assert world.run(30).places("web") == ["cold"] * 2 + ["hot"] * 4


def test_with_a_cold_node_that_is_full_by_requests_nothing_moves():
    world = web(hot_and_cold())
    for index in range(30):
        world.job(f"job-{index}", cpu=1)
    assert world.run(ROUND).decided(Evict) == []


def test_samples_from_before_a_move_cause_no_more_even_after_a_restart():
    world = web(hot_and_cold()).run(ROUND)
    world.restart()
    assert len(world.run(2 * ROUND).moved()) == 2
    assert len(world.run(ROUND).moved()) == 4, "the node is still hot after a quarter of an hour"


def test_its_moves_spend_the_budget_of_consolidate():
    world = web(hot_and_cold(movesPerHour=3)).run(ROUND)
    world.restart()
    assert len(world.run(3000).moved()) == 3
    assert world.engine.parts.consolidate.budget.left() == 0


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        ({"name": "offlineOnly"}, "offlineOnly is skipped, as in Volcano"),
        (
            {"name": "lowNodeUtilization", "params": {"thresholds": {"cpu": 120}}},
            "strategies[0][params][thresholds][cpu]: Expected `float` <= 100",
        ),
    ],
)
def test_a_mistake_in_a_strategy_is_named(strategy, words):
    plugin = {"name": "rescheduling", "arguments": {"strategies": [strategy]}}
    (problem,) = review(measuring(plugin, actions="shuffle")).problems
    assert words in problem.cause
