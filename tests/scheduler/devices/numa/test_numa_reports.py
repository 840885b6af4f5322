"""A pod's CPUs count once, from its placement to its end, however the exporter lags."""

import os
from random import Random

import pytest

from pyroclast.api.numatopology import NUMATOPOLOGIES
from scheduler.devices.numa import kubelet
from tests.scheduler.devices.numa.machines import (
    BEST_EFFORT,
    EXPECTED,
    RESTRICTED,
    SINGLE,
    Kubelet,
    NumaWorld,
    container,
    pinned,
    topology,
)
from tests.scheduler.engine.checker import check_nothing_overcommitted
from tests.scheduler.world import conf

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "12")) // 4)
EXPORTERS = ["uid", "name", None]
every_exporter = pytest.mark.parametrize("lists", EXPORTERS)


def by_hand(lists, **options):
    """One machine with two NUMA nodes of 8 CPUs, whose exporter reports only when told to."""
    world = NumaWorld(lists=lists, lag=None, **options)
    world.machine()
    return world


@every_exporter
@pytest.mark.parametrize("reported", [False, True])
def test_a_restart_neither_forgets_a_pod_nor_counts_it_twice(lists, reported):
    world = by_hand(lists)
    world.run(5).job("first", 2, **pinned(5))
    world.run(5)
    if reported:
        world.export("n0")
    world.restart()
    world.job("too-large", **pinned(4))
    world.job("rest", 2, **pinned(3))
    assert (world.run(5).running(), world.refused) == ({"first": 2, "rest": 2}, [])


@every_exporter
def test_an_ended_pods_cpus_are_free_though_reports_still_show_them(lists):
    world = by_hand(lists)
    world.job("first", 2, **pinned(8))
    world.run(5).export("n0")
    stale = world.objects[NUMATOPOLOGIES]["n0"]
    world.finish("first")
    world.run(1).put(NUMATOPOLOGIES, stale)
    world.job("second", 2, **pinned(8))
    assert world.run(1).running() == {"second": 2}


@every_exporter
def test_the_report_corrects_what_was_expected(lists):
    world = by_hand(lists)
    world.job("first", **pinned(5))
    pod = world.run(5).get("first-0")
    assert pod.metadata.annotations[EXPECTED] == "0=5"
    world.kubelets["n0"].held[pod.metadata.uid] = "first-0", set(range(8, 13))
    world.export("n0")
    world.job("second", **pinned(8))
    assert world.run(1).get("second-0").metadata.annotations[EXPECTED] == "0=8"
    world.finish("first")
    world.job("third", **pinned(8))
    assert (world.run(1).running(), world.refused) == ({"second": 1, "third": 1}, [])


@every_exporter
def test_another_schedulers_pod_counts_before_it_is_reported(lists):
    world = by_hand(lists)
    world.run(5).pod("other", **pinned(5), nodeName="n0", schedulerName="other")
    world.job("j", 2, **pinned(4))
    world.job("k", 2, **pinned(5))
    assert (world.run(1).running(), world.refused) == ({"j": 2}, [])


def test_cpus_that_no_pod_explains_are_not_taken_for_a_new_pods():
    world = NumaWorld()
    world.node("n0", cpu=16)
    report = topology("n0", free="4-7")
    world.put(NUMATOPOLOGIES, report)
    world.silent_nodes.add("n0")
    world.job("first", **pinned(4))
    world.run(1).put(NUMATOPOLOGIES, report)
    world.job("second", **pinned(4))
    assert world.run(1).running() == {"first": 1}
    world.restart()
    assert world.run(1).running() == {"first": 1}


def test_a_static_pod_is_known_by_its_mirror():
    world = NumaWorld()
    world.node("n0", cpu=16)
    listed = [{"uid": "hash", "containerAllocations": [{"allocations": {"cpu": "8-11"}}]}]
    world.put(NUMATOPOLOGIES, topology("n0", free="0-7,12-15", podAllocations=listed))
    mirror = {"annotations": {"kubernetes.io/config.mirror": "hash"}}
    world.pod("etcd", **pinned(4) | mirror, nodeName="n0", schedulerName="other")
    world.job("j", 3, **pinned(4))
    assert world.run(1).running() == {"j": 3}


@every_exporter
@pytest.mark.parametrize("urgent", [{"priority": 9}, {"queue": "owed"}], ids=["preempt", "reclaim"])
def test_only_the_victims_on_one_numa_node_are_evicted(lists, urgent):
    world = by_hand(lists)
    world.queue("owed")
    for name in "abcd":
        world.job(name, **pinned(4))
        world.run(1)
    world.export("n0")
    world.restart()
    world.run(60).job("urgent", **pinned(8), **urgent)
    assert "urgent" in world.run(10).running()
    assert (world.evicted() in (["a-0", "b-0"], ["c-0", "d-0"]), world.refused) == (True, [])


def test_a_small_pod_waits_if_kubelet_would_give_it_reserved_cpus():
    world = by_hand("uid", configuration=conf("numa-aware"))
    world.job("ending", **pinned(5), runs_for=200, estimate=200)
    world.run(1).job("staying", **pinned(6), estimate=9000)
    world.run(1).job("starving", **pinned(8), estimate=100)
    world.run(100).job("small", **pinned(2))
    assert world.run(50).running() == {"ending": 1, "staying": 1}
    assert world.run(60).running() == {"staying": 1, "starving": 1, "small": 1}


def test_a_job_that_outranks_a_reservation_of_only_exclusive_cpus_is_woken():
    world = by_hand("uid", configuration=conf("numa-aware"))
    world.job("brief", **pinned(4), runs_for=200, estimate=200)
    world.run(1).job("both", containers=[container(4), container(5, "second")], estimate=900)
    world.run(1).job("staying", **pinned(3), estimate=9000)
    world.run(1).job("starving", **pinned(7), estimate=100)
    world.run(195).job("urgent", **pinned(4), priority=9)
    assert "urgent" in world.run(10).running()


def test_a_report_that_confirms_what_was_expected_changes_nothing():
    world = by_hand("uid")
    world.job("j", 2, **pinned(5))
    version = world.run(5).engine.cluster.nodes.version
    world.export("n0")
    assert world.engine.cluster.nodes.version == version


def test_the_direct_choice_equals_trying_every_set_of_numa_nodes():
    rng = Random(0)
    for _ in range(300):
        policy, width = rng.choice([SINGLE, RESTRICTED, BEST_EFFORT]), rng.randint(1, 5)
        naive = Kubelet(policy, (6,) * width)
        naive.held["used"] = "used", set(rng.sample(range(6 * width), rng.randint(0, 3 * width)))
        containers = [(rng.randint(1, 8), rng.random() < 0.3) for _ in range(rng.randint(1, 3))]
        machine = kubelet.Machine(kubelet.POLICIES[policy], naive.sizes, tuple(range(width)))
        free = tuple(len(node & naive.unheld()) for node in naive.nodes)
        cpus = naive.choose(containers)
        assert kubelet.admit(machine, free, tuple(map(kubelet.Container._make, containers))) == (
            cpus and tuple(len(node & cpus) for node in naive.nodes)
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_in_a_full_cluster_with_a_backlog_kubelet_refuses_nothing_and_all_work_ends(seed):
    rng = Random(seed)
    actions = rng.choice(["", "preempt", "preempt, reclaim"])
    world = NumaWorld(
        conf("numa-aware", actions=actions), lists=EXPORTERS[seed % 3], lag=rng.choice([1, 4, 20])
    )
    world.after_step = lambda: check_nothing_overcommitted(world)
    policies = [SINGLE, SINGLE, RESTRICTED, BEST_EFFORT]
    for index, policy in enumerate(policies):
        world.machine(f"n{index}", policy, rng.choice([(8, 8), (6, 6, 6, 6)]), rng.randint(0, 1))
    world.queue("other")

    def submit():
        pod = pinned(rng.randint(1, 5), rng.choice([None, None, *policies]))
        if rng.random() < 0.15:
            pod = {"cpu": rng.randint(1, 3)}
        elif rng.random() < 0.2:
            sidecar = {"restartPolicy": "Always"} if rng.random() < 0.5 else {}
            pod["initContainers"] = [container(rng.randint(1, 5), "init", **sidecar)]
        world.job(
            f"j{len(world.jobs)}",
            rng.choice([1, 1, 2, 3]),
            queue=rng.choice(["default", "other"]),
            priority=rng.choice([0, 0, 0, 5]),
            runs_for=rng.choice([2, 30, 200]),
            **pod,
        )

    def lose_a_pod():
        if bound := sorted(world.bound()):
            world.delete(rng.choice(bound))

    for _ in range(25):
        submit()
    for _ in range(30):
        rng.choices([submit, lose_a_pod, world.restart], [6, 1, 1])[0]()
        world.run(rng.choice([0, 0.5, 3, 20]))
    for _ in range(40):
        if world.run(200).running() == {}:
            break
    assert world.refused == []
    waiting = [name for name, job in world.jobs.items() if not job.finished]
    assert [name for name in waiting if not world.wait(name).cause.standing] == []
    assert len(waiting) < len(world.jobs) / 3
