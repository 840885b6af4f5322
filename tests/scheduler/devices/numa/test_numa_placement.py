"""Where numa-aware puts pods, and what it says of those that wait."""

import pytest

from pyroclast.api.numatopology import NUMATOPOLOGIES, POD_POLICY
from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.engine.decisions import Notice
from tests.scheduler.devices.numa.machines import (
    BEST_EFFORT,
    EXPECTED,
    RESTRICTED,
    SINGLE,
    NumaWorld,
    container,
    pinned,
    topology,
)
from tests.scheduler.world import World, conf

THREE_IN_EACH = "5-7,13-15"


def with_node(policy=SINGLE, sizes=(8, 8), configuration=None, **options):
    world = NumaWorld(configuration)
    world.node("n0", cpu=sum(sizes))
    world.put(NUMATOPOLOGIES, topology("n0", policy, sizes, **options))
    return world


def expected(world, pod="j-0"):
    return world.get(pod).metadata.annotations.get(EXPECTED)


@pytest.mark.parametrize("names_it", [True, False])
@pytest.mark.parametrize(
    ("policy", "cpus"), [(BEST_EFFORT, "0=3,1=1"), (RESTRICTED, None), (SINGLE, None)]
)
def test_four_cpus_where_each_numa_node_has_three_free(policy, cpus, names_it):
    world = with_node(policy, free=THREE_IN_EACH)
    world.job("j", **pinned(4, policy if names_it else None))
    assert expected(world.run(1)) == cpus
    if not cpus:
        assert world.wait("j").cause is Cause.FRAGMENTED
        said = "needs 4 exclusive CPUs within one NUMA node, and the most free there is 3"
        assert said in world.wait("j").summary
        world.run(100).put(NUMATOPOLOGIES, topology("n0", policy, free="5-7,12-15"))
        assert expected(world.run()) == "1=4"


@pytest.mark.parametrize(
    ("policy", "free", "cpus"),
    [(RESTRICTED, "1-6,9-14", None), (RESTRICTED, "3-13", "1=4,2=4,3=2"), (SINGLE, None, None)],
)
def test_restricted_spans_no_more_numa_nodes_than_an_empty_machine_would(policy, free, cpus):
    world = with_node(policy, (4, 4, 4, 4), free=free)
    world.job("j", **pinned(10, policy))
    assert expected(world.run(1)) == cpus


@pytest.mark.parametrize(
    "options",
    [
        {"cpu": 4, "annotations": {POD_POLICY: RESTRICTED}},
        pinned("4500m"),
        pinned("4500m", SINGLE),
        pinned(4, initContainers=[{"name": "unsized", "image": "busybox"}]),
        pinned(4, resources={"limits": {"cpu": "4", "memory": "1Gi"}}),
    ],
    ids=["burstable", "fraction", "fraction with a policy", "burstable init", "sized as a pod"],
)
def test_pods_without_exclusive_cpus_need_no_numa_node(options):
    world = with_node(free=THREE_IN_EACH)
    world.job("j", **options)
    assert (world.run(1).running(), expected(world)) == ({"j": 1}, None)


@pytest.mark.parametrize(
    ("init", "cpus"),
    [
        (container(6, "init"), "1=6"),
        (container(2, "init"), None),
        (container(2, "sidecar", restartPolicy="Always"), "0=2,1=4"),
    ],
    ids=["keeps its CPUs", "ties the next to its NUMA node", "a sidecar adds its own"],
)
def test_init_containers_count(init, cpus):
    world = with_node(free="5-15")
    world.job("j", **pinned(4, initContainers=[init]))
    assert expected(world.run(1)) == cpus
    assert cpus or "needs 2 and 4 exclusive CPUs for its containers" in world.wait("j").summary


def test_containers_that_kubelet_could_not_fit_on_an_empty_node_are_not_told_to_wait():
    world = with_node(reserved="1")
    world.job("j", **pinned(8, initContainers=[container(1, "init")]))
    wait = world.run(1).wait("j")
    assert (wait.cause, wait.remedies[0].action) == (Cause.NEVER_FITS, Action.CORRECT_TEMPLATE)


def test_a_gang_starts_whole_or_not_at_all_and_leaves_the_systems_cpus():
    world = NumaWorld()
    world.machine(reserved=1)
    world.job("too-many", 3, **pinned(5))
    world.job("large", 2, **pinned(7))
    assert world.run(10).running() == {"large": 2}
    assert "could hold 2 even if empty" in world.wait("too-many").summary
    world.job("late", **pinned(1, SINGLE))
    assert world.run(10).numa_nodes("late-0") == [1]


def test_a_pod_larger_than_a_numa_node_is_told_the_size_that_fits():
    world = with_node(sizes=(8, 8), reserved="1500m")
    world.job("j", **pinned(9, SINGLE))
    wait = world.run(1).wait("j")
    assert (wait.cause, wait.short_by) == (Cause.NEVER_FITS, 1000)
    assert (wait.remedies[0].action, wait.remedies[0].amount) == (Action.ASK_LESS_PER_POD, 8000)
    world.job("smaller", **pinned(8, SINGLE))
    assert expected(world.run(1), "smaller-0") == "1=8"


def test_a_shortage_counts_the_cpus_that_are_really_free():
    world = with_node(free=THREE_IN_EACH)
    world.job("j", 4, **pinned(2))
    wait = world.run(1).wait("j")
    assert (wait.cause, wait.short_by) == (Cause.CLUSTER_FULL, 2000)
    assert "8 exclusive CPUs together, and 6 are free" in wait.summary


def test_a_pod_waits_for_a_node_with_its_policy_and_says_what_is_missing():
    world = NumaWorld()
    world.node("n0")
    world.job("j", **pinned(2, SINGLE))
    world.job("any", **pinned(2))
    assert world.run(1).running() == {"any": 1}
    assert "no node has a Numatopology" in world.wait("j").summary
    for policy, words in (("none", "CPU manager policy static"), (RESTRICTED, "only restricted")):
        world.put(NUMATOPOLOGIES, topology("n0", policy))
        assert words in world.run(60).wait("j").summary
    world.put(NUMATOPOLOGIES, topology("n0"))
    assert (world.run().running(), expected(world)) == ({"any": 1, "j": 1}, "0=2")
    world.remove(NUMATOPOLOGIES, "n0")
    world.job("later", **pinned(2, SINGLE))
    assert "no node has a Numatopology" in world.run(1).wait("later").summary


def test_a_misspelt_policy_stops_only_its_own_pod():
    world = with_node()
    world.job("typo", **pinned(2, "single"))
    world.job("j", **pinned(2, SINGLE))
    assert world.run(1).running() == {"j": 1}
    assert f"{POD_POLICY} is not one of none, best-effort" in world.wait("typo").summary


@pytest.mark.parametrize(("weight", "node"), [(0, "n0"), (10, "n1")])
def test_fewer_numa_nodes_score_higher(weight, node):
    plugin = {"name": "numa-aware", "arguments": {"weight": weight}}
    world = with_node(BEST_EFFORT, configuration=conf(plugin), free=THREE_IN_EACH)
    world.node("n1", cpu=16)
    world.put(NUMATOPOLOGIES, topology("n1", BEST_EFFORT))
    world.job("j", **pinned(4, BEST_EFFORT))
    assert world.run(1).bound() == {"j-0": node}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"free": "a-b"}, "spec.numares.cpu.allocatable is not a set"),
        ({"free": "0-999999999"}, "end below 8192"),
        ({"free": "7-3"}, "must rise"),
        ({"free": "1," * 500_000 + "1"}, "spec.numares.cpu.allocatable"),
        ({"numares": {}}, "spec.numares.cpu is missing"),
        ({"reserved": "much"}, "spec.resReserved.cpu"),
        ({"reserved": "17"}, "spec.resReserved.cpu must be from 0 to 16"),
        ({"cpuDetail": {}}, "spec.cpuDetail"),
        ({"cpuDetail": {"9" * 5000: {}}}, "spec.cpuDetail has a key"),
        ({"sizes": (1,) * 65}, "spec.cpuDetail.64.numa"),
        ({"policy": "strict"}, "spec.policies.TopologyManagerPolicy"),
        (
            {"podAllocations": [{"containerAllocations": [{"allocations": {"cpu": "-"}}]}]},
            "spec.podAllocations[0]",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_numatopology_closes_only_its_node_and_only_to_exclusive_cpus(spec, field):
    world = with_node(**spec)
    world.job("shared", cpu=1)
    world.job("j", **pinned(1))
    world.job("named", **pinned(1, SINGLE))
    assert world.run(1).running() == {"shared": 1}
    assert world.wait("j").nodes == (("with an unreadable Numatopology", 1),)
    assert world.wait("named").remedies[0].action is Action.SEE_EVENTS
    world.put(NUMATOPOLOGIES, topology("n0", **spec))
    world.machine("n1")
    assert world.run().bound() == {"shared-0": "n0", "j-0": "n1", "named-0": "n1"}
    (notice,) = world.decided(Notice)
    assert (notice.about.key, field in notice.message) == ("n0", True)


def test_sixty_four_numa_nodes_need_no_search_through_their_subsets():
    world = with_node(RESTRICTED, (4,) * 64, free="1-255")
    world.job("j", **pinned(128, RESTRICTED))
    assert expected(world.run(1)) == ",".join(f"{node}=4" for node in range(1, 33))


@pytest.mark.parametrize(
    "plugins",
    [
        [],
        [{"name": "numa-aware", "enablePredicate": False}],
        [{"name": "numa-aware", "arguments": {"pyroclast.waive": True}}],
    ],
)
def test_while_the_plugin_is_off_no_pod_asks_for_numa_nodes(plugins):
    world = World(conf(*plugins))
    world.node("n0")
    world.put(NUMATOPOLOGIES, topology("n0", free=""))
    world.job("j", **pinned(4, RESTRICTED))
    assert world.run(1).running() == {"j": 1}
    assert [member.shape.devices for member in world.engine.cluster.members.values()] == [{}]
    assert {each.effect for each in review(conf(*plugins)).problems} <= {Effect.HARMLESS}


@pytest.mark.parametrize(
    ("init", "sizes", "cpus"),
    [(4, [3], "0=5"), (1, [2], "0=3"), (3, [3], "0=3"), (2, [4], "0=4"), (1, [4, 2], None)],
)
def test_with_two_threads_a_core_an_init_containers_cpus_are_not_all_reused(init, sizes, cpus):
    """Five CPUs are free on the first NUMA node: two whole cores, and half of another."""
    detail = {str(cpu): {"numa": cpu // 8, "core": cpu // 2} for cpu in range(16)}
    world = with_node(free="3-15", cpuDetail=detail)
    containers = [container(size, f"c{index}") for index, size in enumerate(sizes)]
    world.job("j", initContainers=[container(init, "init")], containers=containers)
    assert expected(world.run(1)) == cpus
