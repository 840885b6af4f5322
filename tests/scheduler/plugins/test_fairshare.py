"""Queues take turns by what they have used lately."""

import json

import pytest

from scheduler.plugins.fairshare import Account
from tests.scheduler.plugins.backlog import backlog, cpu, held
from tests.scheduler.world import World, conf

HOUR = 3600


def cluster(without=(), **weights):
    plugin = {"name": "fairshare", "arguments": {"fairshare.halfLife": "1h"}}
    world = World(conf(plugin, "proportion") if not without else conf(plugin, without=without))
    world.node(cpu=4)
    for name in "ab":
        world.queue(name, weight=weights.get(name, 1))
    return world


def use(world, queue, seconds):
    world.job(f"past-{world.now}", 4, cpu=1, queue=queue, runs_for=seconds)
    world.run(seconds + 20)


def next_served(world):
    """Each queue wants the whole cluster, and `a` asks first."""
    world.job("default-filler", 4, cpu=1)
    backlog(world.run(), cpu(4), a=1, b=1)
    world.run(1).finish("default-filler")
    (queue,) = held(world.run(1))
    return queue


def count_writes(world):
    writes, plugin = [], world.engine.profile.historians["fairshare"]
    record = plugin.record

    def counting():
        if (written := record()) is not None:
            writes.append(written)
        return written

    plugin.record = counting
    return writes


def test_the_past_fades_by_half_each_half_life():
    account = Account(0, {"cpu": 8}, {"memory": 4})
    assert account.usage(2 * HOUR, HOUR) == {"cpu": 2, "memory": 3}
    assert account.usage(-HOUR, HOUR) == {"cpu": 8, "memory": 0}


@pytest.mark.parametrize(
    ("history", "weights", "first"),
    [
        ([], {}, "a"),
        ([("a", 600)], {}, "b"),
        ([("b", 300), ("a", 600)], {}, "b"),
        ([("b", 300), ("a", 600)], {"a": 3}, "a"),
        ([("b", 600), ("default", 3 * HOUR), ("a", 300)], {}, "b"),
    ],
    ids=["no past", "only a ran", "a ran longer", "a weighs more", "b's past has faded"],
)
def test_the_queue_that_has_used_less_for_its_weight_goes_first(history, weights, first):
    world = cluster(**weights)
    for queue, seconds in history:
        use(world, queue, seconds)
    assert next_served(world) == first


def test_gangs_that_each_fill_the_cluster_share_it_over_time_by_weight():
    world = cluster(a=3)
    backlog(world, {"cpu": 4, "runs_for": 60}, a=20, b=20)
    world.run(20 * 60 - 1)
    started = [job.name[0] for job in world.jobs.values() if job.started]
    assert len(started) == 20
    assert started.count("a") == pytest.approx(15, abs=1)


def test_a_team_answers_for_all_its_queues():
    world = cluster()
    world.queue("team")
    world.queue("a", parent="team")
    world.queue("sibling", parent="team")
    use(world, "sibling", 600)
    assert next_served(world) == "b"


@pytest.mark.parametrize(("without", "split"), [((), {"a": 2, "b": 2}), (["proportion"], {"b": 4})])
def test_present_shares_come_before_the_past_if_a_plugin_sets_any(without, split):
    world = cluster(without)
    use(world, "a", 600)
    backlog(world, a=4, b=4)
    assert held(world.run(1)) == split


def test_the_past_survives_a_restart_even_of_what_ran_meanwhile():
    world = cluster()
    use(world, "b", 300)
    world.job("long", 4, cpu=1, queue="a")
    world.run(900)
    world.records = json.loads(json.dumps(world.records))
    world.restart()
    writes = count_writes(world)
    world.run(20)
    assert writes == []
    world.finish("long")
    assert next_served(world) == "b"


@pytest.mark.parametrize("entry", [7, {"at": "x"}, {"average": {"cpu": float("nan")}}])
def test_a_damaged_entry_costs_only_its_own_history(entry):
    world = cluster()
    use(world, "a", 600)
    world.records["fairshare"]["b"] = entry
    world.restart()
    assert next_served(world) == "b"


def test_nothing_is_written_while_allocations_stand_still():
    world = cluster()
    world.job("running", 2, cpu=1, queue="a")
    writes = count_writes(world.run(20))
    world.job("tried", tasks={"x": (1, cpu(1)), "y": (1, cpu(2))}, queue="b")
    world.node("tiny", cpu="100m")
    assert world.run(HOUR).running() == {"running": 2}
    assert writes == []


def test_a_burst_is_written_at_its_start_and_once_more():
    world = cluster()
    writes = count_writes(world)
    for index in range(4):
        world.job(f"j{index}", cpu=1, queue="a")
        world.run(1)
    world.run(HOUR)
    assert [each["a"]["holding"] for each in writes] == [cpu(1000), cpu(4000)]


def test_the_step_that_changes_usage_asks_for_the_step_that_writes_it():
    world = cluster()
    world.job("j", 2, cpu=1, queue="a")
    world.run(5).end(world.get("j-0"))
    outcome = world.engine.step(world.now)
    assert "fairshare" not in outcome.records
    assert outcome.due == world.now + 5
    assert world.engine.step(outcome.due).records["fairshare"]["a"]["holding"] == cpu(1000)
