"""How proportion, capacity, drf and overcommit divide a cluster."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyroclast.api.queue import HIERARCHY, HIERARCHY_WEIGHTS
from scheduler.config.arguments import ConfigurationError
from scheduler.config.assembly import assemble
from scheduler.plugins.division import Want, water_fill
from tests.e2e.harness.builders import vgpu
from tests.scheduler.plugins.backlog import FREEINGS, backlog, cpu, fill, held
from tests.scheduler.world import World, conf

HIERARCHICAL = {"name": "drf", "enableHierarchy": True}


def cluster(plugin="proportion", size=16, **options):
    world = World(conf(plugin, without=["proportion"], **options))
    world.node(cpu=size)
    return world


def path(names, weights):
    return {HIERARCHY: f"root/{names}", HIERARCHY_WEIGHTS: f"1/{weights}"}


@settings(deadline=None, derandomize=True)
@given(
    st.integers(0, 3000),
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 300), st.integers(0, 900)), min_size=1),
)
def test_water_filling_gives_out_all_it_can_and_nobody_could_fairly_ask_for_more(available, drawn):
    wants = [Want(weight, floor, floor + more) for weight, floor, more in drawn]
    shares = list(zip(wants, water_fill(available, wants), strict=True))
    least, most = sum(w.floor for w in wants), sum(w.ceiling for w in wants)
    assert abs(sum(s for _, s in shares) - min(max(available, least), most)) <= len(wants) / 2
    assert all(want.floor <= share <= want.ceiling for want, share in shares)
    hungry = [(share + 1) / want.weight for want, share in shares if share < want.ceiling]
    giving = [(share - 1) / want.weight for want, share in shares if share > want.floor]
    assert all(rich <= poor for rich in giving for poor in hungry)


@pytest.mark.parametrize("free", FREEINGS)
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_weights_divide_a_full_cluster_as_it_frees(free, order):
    world = cluster()
    world.queue("a", weight=3)
    world.queue("b", weight=1)
    fill(world, 16)
    backlog(world, **dict.fromkeys(order, 20))
    assert held(free(world)) == {"a": 12, "b": 4}


@pytest.mark.parametrize("free", FREEINGS)
def test_weights_apply_at_each_level_of_a_deep_tree(free):
    world = cluster()
    tree = {"x": ("root", 1), "y": ("x", 3), "a": ("y", 2), "b": ("y", 1), "c": ("x", 1)}
    for name, (parent, weight) in (tree | {"d": ("root", 1)}).items():
        world.queue(name, parent=parent, weight=weight)
    fill(world, 16)
    backlog(world, d=12, c=8, b=8, a=8)
    assert held(free(world)) == {"a": 4, "b": 2, "c": 2, "d": 8}


def test_weights_hold_while_jobs_come_and_go():
    world = cluster(size=8)
    world.queue("a", weight=3)
    world.queue("b")
    backlog(world, {"cpu": 1, "runs_for": 50}, b=30, a=60)
    assert [held(world.run(51)) for _ in range(5)] == [{"a": 6, "b": 2}] * 5


def test_weights_divide_slices_of_gpus():
    world = World()
    world.node(cards=2)
    world.queue("a", weight=3)
    world.queue("b")
    backlog(world, {"limits": vgpu(4096)}, b=10, a=10)
    assert held(world.run(5)) == {"a": 6, "b": 2}


def test_what_a_queue_leaves_goes_to_its_sibling_before_its_cousin():
    world = cluster()
    for name, parent in {"x": "root", "a": "x", "b": "x", "c": "root"}.items():
        world.queue(name, parent=parent)
    backlog(world, c=16, a=1, b=16)
    assert held(world.run(5)) == {"a": 1, "b": 7, "c": 8}


def test_a_childs_guarantee_counts_though_its_parent_states_none():
    world = cluster(actions="reclaim")
    world.queue("heavy", weight=15)
    world.queue("team")
    world.queue("sure", parent="team", guarantee={"resource": cpu(6)})
    backlog(world, heavy=16)
    backlog(world.run(), sure=8)
    assert held(world.run(300)) == {"heavy": 10, "sure": 6}


@pytest.mark.parametrize(("strict", "running"), [(False, {"a-0": 10}), (True, {})])
def test_a_queue_borrows_what_another_cannot_use_unless_shares_are_strict(strict, running):
    world = cluster(strictShares=strict)
    world.queue("a")
    world.queue("b")
    world.job("a-0", 10, cpu=1, queue="a")
    world.job("b-0", 10, cpu=1, queue="b")
    assert world.run(5).running() == running


@pytest.mark.parametrize("free", FREEINGS)
def test_capacity_serves_stated_shares_before_a_queue_without_any(free):
    world = cluster("capacity")
    world.queue("a", deserved=cpu(11))
    world.queue("b", deserved=cpu(5))
    world.queue("none")
    fill(world, 16)
    backlog(world, none=16, b=16, a=16)
    assert held(free(world)) == {"a": 11, "b": 5}


def test_capacity_allows_borrowing_and_reclaims_down_to_the_stated_share():
    world = cluster("capacity", actions="reclaim")
    world.queue("a", deserved=cpu(10))
    world.queue("team")
    world.queue("b", parent="team", deserved=cpu(6))
    backlog(world, a=16)
    assert held(world.run(5)) == {"a": 16}
    backlog(world, b=16)
    assert held(world.run(300)) == {"a": 10, "b": 6}
    assert len(world.evicted()) == 6


@pytest.mark.parametrize(("level", "taken"), [(0, 4), (1, 0)])
def test_capacity_can_spare_a_queue_whose_parent_is_within_its_share(level, taken):
    plugin = {"name": "capacity", "arguments": {"ancestorReclaimLevel": level}}
    world = cluster(plugin, size=8, actions="reclaim")
    world.queue("team", deserved=cpu(8))
    world.queue("a", parent="team", deserved=cpu(2))
    world.queue("b", deserved=cpu(4))
    backlog(world, a=8)
    backlog(world.run(), b=4)
    assert len(world.run(300).evicted()) == taken


def test_drf_evens_out_the_dominant_shares_of_elastic_jobs():
    world = World()
    world.node(cpu=9, memory="18Gi")
    world.job("memory", 9, minimum=1, cpu=1, memory="4Gi")
    world.job("cpu", 9, minimum=1, cpu=3, memory="1Gi")
    assert world.run(5).running() == {"memory": 3, "cpu": 2}


def annotated_tree(**options):
    world = cluster(HIERARCHICAL, **options)
    world.queue("dev", annotations=path("eng/dev", "1/1"))
    world.queue("prod", annotations=path("eng/prod", "1/3"))
    world.queue("sci", annotations=path("sci", "1"))
    return world


@pytest.mark.parametrize("free", FREEINGS)
def test_hierarchical_drf_follows_the_annotated_weights(free):
    world = annotated_tree()
    fill(world, 16)
    backlog(world, dev=12, prod=12, sci=12)
    assert held(free(world)) == {"dev": 2, "prod": 6, "sci": 8}


def test_hierarchical_drf_reclaims_to_the_same_shares_and_stops():
    world = annotated_tree(actions="reclaim")
    backlog(world, dev=16)
    backlog(world.run(), prod=12, sci=12)
    assert held(world.run(300)) == {"dev": 2, "prod": 6, "sci": 8}
    assert len(world.evicted()) == 14


def test_a_sibling_that_holds_every_gpu_does_not_starve_one_that_wants_cpu():
    world = annotated_tree()
    world.node(cpu=16, cards=2)
    backlog(world, {"limits": vgpu()}, prod=2)
    backlog(world.run(), sci=16, dev=16)
    assert held(world.run(5)) == {"prod": 2, "dev": 8, "sci": 8}


@pytest.mark.parametrize("weights", ["x", "1/2", "nan", "-3", ""])
def test_a_queue_with_unusable_weights_counts_as_one(weights):
    world = annotated_tree()
    world.queue("odd", annotations=path("odd", weights))
    backlog(world, odd=16, sci=16)
    assert held(world.run(5)) == {"odd": 8, "sci": 8}


def test_hierarchical_drf_is_refused_beside_proportion():
    with pytest.raises(ConfigurationError, match="already sets shares"):
        assemble(conf(HIERARCHICAL))


@pytest.mark.parametrize(("factor", "admitted"), [(1, 10), (1.5, 15), (0.5, 12)])
def test_overcommit_admits_that_much_more_than_the_cluster_holds(factor, admitted):
    world = World(conf({"name": "overcommit", "arguments": {"overcommit-factor": factor}}))
    world.node(cpu=10)
    for index in range(20):
        world.group(f"g{index}", minResources=cpu(1))
    world.run()
    assert sum(world.admitted(f"g{index}") for index in range(20)) == admitted
