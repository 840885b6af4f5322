"""Each subgroup keeps to a domain of its own, inside its group's."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pyroclast.api.waits import Cause
from tests.scheduler.plugins.network_topology.fabric import (
    SOFT,
    fabric,
    hard,
    leaves_of,
    occupy,
    partitioned_job,
)
from tests.scheduler.world import conf


def homes(world, count, job="j"):
    return [leaves_of(world, f"{job}-p{index}") for index in range(count)]


def test_partitions_take_a_leaf_each_under_one_spine():
    world = fabric({"a0": 3, "a1": 1, "b0": 2, "b1": 2})
    partitioned_job(world, "j", [2, 2], hard(1), hard(2))
    assert homes(world.run(), 2) == [{"b0"}, {"b1"}]


def test_without_a_limit_on_the_group_partitions_may_lie_far_apart():
    world = fabric({"a0": 2, "a1": 1, "b0": 2})
    partitioned_job(world, "j", [2, 2], hard(1))
    assert homes(world.run(), 2) == [{"a0"}, {"b0"}]


def test_unequal_subgroups_each_find_the_leaf_that_suits():
    world = fabric({"a0": 4, "a1": 3})
    partitioned_job(world, "j", [2, 2, 3], hard(1))
    assert homes(world.run(), 3) == [{"a0"}, {"a0"}, {"a1"}]


def test_subgroups_make_way_for_a_pod_that_has_only_one_place():
    world = fabric({"a0": 2, "a1": 3})
    launcher = {"launcher": (1, {"cpu": 1, "nodeSelector": {"leaf": "a0"}})}
    partitioned_job(world, "j", [2], hard(1), tasks=launcher)
    assert homes(world.run(), 1) == [{"a1"}]


def test_only_the_soft_subgroup_that_must_is_split():
    world = fabric({"a0": 3, "a1": 3})
    partitioned_job(world, "j", [2, 2, 2], SOFT)
    assert sorted(map(len, homes(world.run(), 3))) == [1, 1, 2]


def test_no_partition_starts_unless_all_that_must_can():
    world = fabric({"a0": 3, "a1": 1})
    partitioned_job(world, "j", [2, 2], hard(1))
    assert world.run(5).running() == {}
    assert world.wait("j").cause is Cause.FRAGMENTED
    assert "subgroup of-2/p0 must share a HyperNode of tier 1" in world.wait("j").summary


def test_an_optional_partition_starts_when_a_leaf_comes_free():
    world = fabric({"a0": 2, "a1": 2, "a2": 1})
    occupy(world, "a1-0")
    partitioned_job(world, "j", [2, 2], hard(1), minimum=2)
    assert homes(world.run(), 2) == [{"a0"}, set()]
    world.finish("on-a1-0")
    assert homes(world.run(), 2) == [{"a0"}, {"a1"}]


def test_a_replacement_returns_to_its_own_partition():
    world = fabric({"a0": 3, "a1": 3, "a2": 1})
    partitioned_job(world, "j", [2, 2], hard(1), hard(2))
    before = homes(world.run(), 2)
    world.delete("j-p1-0")
    assert homes(world.run(5), 2) == before
    assert world.running() == {"j": 4}


def test_a_subgroups_unknown_tier_is_named():
    world = fabric({"a0": 2})
    partitioned_job(world, "j", [2], hard("rack"))
    assert "of subgroup of-2/p0 names the tier rack" in world.run(5).wait("j").summary


def test_eviction_clears_a_leaf_for_each_partition():
    world = fabric({"a0": 2, "a1": 2, "a2": 2}, conf(actions="preempt"))
    occupy(world, "a0-0", "a0-1", "a1-0", "a2-0")
    partitioned_job(world, "j", [2, 2], hard(1), hard(2), priority=9)
    assert world.run(60).evicted() == ["on-a1-0-0", "on-a2-0-0"]
    assert sorted(map(sorted, homes(world, 2))) == [["a1"], ["a2"]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 5), min_size=4, max_size=4),
    size=st.integers(1, 3),
    count=st.integers(1, 4),
)
def test_equal_partitions_run_exactly_when_some_spine_has_the_leaves(sizes, size, count):
    world = fabric(dict(zip(("a0", "a1", "b0", "b1"), sizes, strict=True)))
    partitioned_job(world, "j", [size] * count, hard(1), hard(2))
    most = max(sum(nodes // size for nodes in spine) for spine in (sizes[:2], sizes[2:]))
    assert world.run().running() == ({"j": size * count} if count <= most else {})
    assert all(len(home) <= 1 for home in homes(world, count))
    assert len({leaf[0] for leaf in leaves_of(world, "j")}) <= 1
