"""KubeRay makes every worker a subgroup. That must cost no more than having none."""

import pytest

from scheduler.engine.placement.placer import Placer
from scheduler.engine.state import gangs
from tests.scheduler.world import World

WORKERS = 60
EACH_ALONE = [{"name": "workers", "matchLabelKeys": ["replica"], "subGroupSize": 1}]


@pytest.fixture
def calls(monkeypatch):
    def count(owner, method):
        made, real = [], getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *given: made.append(1) or real(*given))
        return made

    return count


def ray(world, name, minimum, policies):
    world.group(name, minimum, subGroupPolicy=policies)
    for index in range(WORKERS):
        world.pod(f"{name}-{index}", group=name, cpu=1, labels={"replica": str(index)})


def autoscaled(policies):
    world = World()
    world.node(cpu=10)
    ray(world, "ray", 1, policies)
    assert len(world.run().bound()) == 10


def equal_gangs(policies):
    world = World()
    world.node(cpu=WORKERS)
    for name in "abcd":
        ray(world, name, WORKERS, policies)
    assert len(world.run().bound()) == WORKERS


@pytest.mark.parametrize("scenario", [autoscaled, equal_gangs])
def test_what_did_not_fit_is_not_tried_again_for_each_subgroup(calls, scenario):
    trials = calls(Placer, "place_batch")
    scenario([])
    plain = len(trials)

    scenario(EACH_ALONE)

    assert len(trials) == 2 * plain


def test_a_growing_gang_does_not_count_all_its_pods_for_each_new_one(calls):
    counted = calls(gangs._Tally, "lacking")
    world = World()
    world.node(cpu=WORKERS)
    ray(world, "ray", 1, EACH_ALONE)

    assert len(world.run().bound()) == WORKERS
    assert len(counted) < 15 * WORKERS


def test_a_subgroup_that_does_not_fit_holds_back_no_smaller_one_that_begins_alike():
    world = World()
    world.node(cpu=4)
    pairs = [{"name": "pairs", "matchLabelKeys": ["replica"], "subGroupSize": 2}]
    world.group("g", 2, subGroupPolicy=pairs)
    for name, cpu in {"a0": 1, "a1": 1, "b0": 1, "b1": 2, "c0": 1, "c1": 1}.items():
        world.pod(name, group="g", cpu=cpu, labels={"replica": name[0]})

    assert sorted(world.run().bound()) == ["a0", "a1", "c0", "c1"]
