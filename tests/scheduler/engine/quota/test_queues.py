"""The queue tree's limits, which hold whichever plugin works out the shares."""

import pytest

from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.queue import ALLOWED_NAMESPACES, MAX_RUNNING_JOBS, QUEUES
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Notice
from tests.scheduler.plugins.backlog import backlog, cpu, held
from tests.scheduler.world import World, conf

SHARES = {
    "proportion": {},
    "capacity": {"plugins": ["capacity"], "without": ["proportion"]},
    "none": {"without": ["proportion", "drf"]},
}


@pytest.fixture(params=SHARES)
def world(request):
    chosen = SHARES[request.param]
    world = World(conf(*chosen.get("plugins", ()), without=chosen.get("without", ())))
    world.node(cpu=12)
    return world


def test_a_limit_holds_at_every_ancestor(world):
    world.queue("division", capability=cpu(5))
    world.queue("team", parent="division")
    world.queue("a", parent="team", capability=cpu(2))
    world.queue("b", parent="team")
    backlog(world, a=6, b=6)
    assert held(world.run(5)) == {"a": 2, "b": 3}
    assert (world.wait("b-3").cause, world.wait("b-3").queue) == (Cause.QUEUE_LIMIT, "division")
    assert not world.pods("b-3")


def test_q2_a_stored_child_larger_than_its_parent_stops_nobody(world):
    world.queue("parent", capability=cpu(2))
    world.queue("child", parent="parent", capability=cpu(8))
    backlog(world, child=4, default=4)
    assert held(world.run(5)) == {"child": 2, "default": 4}


def test_a_gang_larger_than_its_queue_says_so_and_lets_others_pass(world):
    world.queue("a", capability=cpu(2))
    world.job("large", 3, cpu=1, queue="a")
    world.job("small", 2, cpu=1, queue="a")
    assert world.run(60).running() == {"small": 2}
    assert world.wait("large").cause is Cause.OVER_CAPABILITY


def test_a_limit_holds_for_pods_beyond_the_minimum_and_for_their_number(world):
    world.queue("a", capability=cpu(3))
    world.queue("b", capability={"pods": 2})
    world.job("elastic", 6, minimum=1, cpu=1, queue="a")
    world.job("weightless", 6, minimum=1, queue="b")
    assert world.run(5).running() == {"elastic": 3, "weightless": 2}


def test_a_changed_limit_takes_effect_and_evicts_nothing(world):
    world.queue("a", capability=cpu(1))
    backlog(world, a=5)
    world.run(5).queue("a", capability=cpu(3))
    assert held(world.run()) == {"a": 3}
    world.queue("a", capability=cpu(1))
    world.finish("a-0")
    assert held(world.run(60)) == {"a": 2}


def test_a_queue_that_moves_takes_its_charge_along(world):
    world.queue("old", capability=cpu(3))
    world.queue("new", capability=cpu(4))
    for name, parent in {"mover": "old", "stays": "old", "host": "new"}.items():
        world.queue(name, parent=parent)
    backlog(world, mover=3)
    world.run().queue("mover", parent="new")
    backlog(world, stays=5, host=5)
    assert held(world.run(5)) == {"mover": 3, "stays": 3, "host": 1}


def test_an_idle_guarantee_is_kept_free_when_it_could_not_be_taken_back(world):
    world.queue("sure", guarantee={"resource": cpu(4)}, deserved=cpu(4))
    backlog(world, default=12)
    assert held(world.run(60)) == {"default": 8}
    assert world.wait("default-8").cause is Cause.PROMISED
    world.job("sure-0", 4, cpu=1, queue="sure")
    assert held(world.run()) == {"default": 8, "sure": 4}


def test_a_guarantee_is_kept_within_a_parents_limit_too(world):
    world.queue("team", capability=cpu(6))
    world.queue("sure", parent="team", guarantee={"resource": cpu(2)}, deserved=cpu(2))
    world.queue("greedy", parent="team")
    backlog(world, greedy=8)
    assert held(world.run(5)) == {"greedy": 4}
    backlog(world, sure=3)
    assert held(world.run(5)) == {"greedy": 4, "sure": 2}


def test_guarantees_that_add_up_to_more_than_the_cluster_do_not_jam_it(world):
    for name in "ab":
        world.queue(name, guarantee={"resource": cpu(8)}, deserved=cpu(8))
    backlog(world, a=8, b=8)
    assert sum(held(world.run(5)).values()) == 12


@pytest.mark.parametrize("plugin", ["proportion", "capacity"])
def test_a_guarantee_is_borrowed_and_taken_back_when_reclaim_is_on(plugin):
    world = World(conf(plugin, actions="reclaim", without=["proportion"]))
    world.node(cpu=12)
    world.queue("heavy", weight=100)
    world.queue("sure", guarantee={"resource": cpu(4)}, deserved=cpu(4))
    backlog(world, heavy=12)
    assert held(world.run(5)) == {"heavy": 12}
    backlog(world, sure=6)
    assert held(world.run(300)) == {"heavy": 8, "sure": 4}
    assert len(world.evicted()) == 4


def test_a_queue_of_higher_priority_is_served_first(world):
    world.job("filler", 12, cpu=1)
    world.run().queue("low")
    world.queue("high", priority=5)
    world.job("low-0", 8, cpu=1, queue="low")
    world.job("high-0", 8, cpu=1, queue="high")
    world.run(5).finish("filler")
    assert held(world.run(5)) == {"high": 8}


@pytest.mark.parametrize(
    ("parents", "words"),
    [
        ({"a": "nowhere"}, "its ancestor nowhere does not exist"),
        ({"a": "b", "b": "nowhere"}, "its ancestor nowhere does not exist"),
        ({"a": "a"}, "form a loop"),
        ({"a": "b", "b": "c", "c": "b"}, "form a loop"),
        ({"a": "root", "child": "a"}, "it has child queues"),
        ({}, "it does not exist"),
    ],
)
def test_a_broken_part_of_the_tree_stops_only_itself(world, parents, words):
    for name, parent in parents.items():
        world.queue(name, parent=parent)
    backlog(world, a=1, default=11)
    assert held(world.run(5)) == {"default": 11}
    assert world.wait("a-0").cause is Cause.QUEUE_UNUSABLE
    assert words in world.wait("a-0").summary
    for name in parents:
        world.remove(QUEUES, name)
    world.queue("a")
    assert held(world.run()) == {"default": 11, "a": 1}


@pytest.mark.parametrize(
    "fields", [{"capability": cpu("many")}, {"annotations": {MAX_RUNNING_JOBS: "-1"}}]
)
def test_unreadable_limits_stop_that_queue_with_one_event(world, fields):
    world.queue("a", **fields)
    backlog(world, a=1, default=1)
    world.run(5).queue("unrelated")
    assert held(world.run(5)) == {"default": 1}
    assert [notice.about.key for notice in world.decided(Notice)] == ["a"]


def test_a_closed_ancestor_starts_nothing_and_leaves_running_pods_alone(world):
    world.queue("team")
    world.queue("a", parent="team")
    world.job("early", cpu=1, queue="a")
    world.run().queue("team", state="Closing")
    world.job("late", cpu=1, queue="a")
    assert world.run(5).running() == {"early": 1}
    assert (world.wait("late").cause, world.wait("late").queue) == (Cause.QUEUE_CLOSED, "team")
    world.queue("team")
    assert world.run().running() == {"early": 1, "late": 1}


def test_the_cap_on_running_jobs_counts_jobs_across_a_subtree(world):
    world.queue("team", annotations={MAX_RUNNING_JOBS: "2"})
    for name in "abc":
        world.queue(name, parent="team")
        world.job(name, 3, minimum=1, cpu=1, queue=name)
    assert world.run(60).running() == {"a": 3, "b": 3}
    assert "limited to 2 running jobs" in world.wait("c").summary
    world.restart()
    assert world.run(5).running() == {"a": 3, "b": 3}
    world.finish("a")
    assert world.run().running() == {"b": 3, "c": 3}


@pytest.mark.parametrize(("listed", "runs"), [("x, default", True), ("x,y", False), ("", False)])
def test_an_ancestors_namespace_list_binds_jobs_and_plain_pods(world, listed, runs):
    world.queue("team", annotations={ALLOWED_NAMESPACES: listed})
    world.queue("a", parent="team")
    world.job("job", cpu=1, queue="a")
    world.group("plain", queue="a")
    world.pod("weightless", group="plain")
    assert world.run(5).running() == ({"job": 1, "plain": 1} if runs else {})
    assert runs or "not open to namespace default" in world.wait("plain").summary


def resource_quota(world, hard, used):
    status = {"hard": {"requests.cpu": hard}, "used": {"requests.cpu": used}}
    world.put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})


def test_a_gang_makes_no_pods_until_all_of_it_fits_its_namespaces_quota(world):
    resource_quota(world, hard=4, used=2)
    world.job("j", 3, cpu=1)
    assert not world.run(5).pods()
    assert world.wait("j").cause is Cause.NAMESPACE_QUOTA
    resource_quota(world, hard=4, used=1)
    assert world.run().running() == {"j": 3}


def test_two_gangs_are_not_admitted_against_the_same_namespace_quota(world):
    resource_quota(world, hard=4, used=0)
    world.job("first", 3, cpu=1)
    world.job("second", 3, cpu="900m")
    world.run(0.5)
    resource_quota(world, hard=4, used=3)
    assert world.run(60).running() == {"first": 3}
    assert not world.pods("second")
