"""A job that waits because of a reservation says so, and names the holder if it may."""

import pytest
from msgspec.structs import replace

from pyroclast.api.job import JOBS
from pyroclast.api.meta import OwnerReference
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.e2e.harness import builders
from tests.scheduler.engine.actions.consolidate.services import two_half_full_nodes
from tests.scheduler.engine.explain.test_reasons import stored
from tests.scheduler.engine.reservations.test_later_stages import workers
from tests.scheduler.world import World, conf

LARGE = "PodGroup large, which has waited a long time"
RENEWED = 130
"""Long enough for a reason to be renewed, and then those that quote it."""


def elsewhere(world, name, pods, queue="default", **template):
    """A gang of another namespace."""
    bodies = [(POD_GROUPS, builders.pod_group(name, pods, queue=queue))]
    bodies += [(PODS, builders.pod(f"{name}-{n}", group=name, **template)) for n in range(pods)]
    for resource, body in bodies:
        body["metadata"]["namespace"] = "private"
        world.put(resource, body)


def half_busy(cpu=4):
    world = World(conf(claimAfter="30s"))
    world.node(cpu=cpu)
    world.job("running", 2, cpu=1)
    return world.run()


def held_for_large():
    world = half_busy()
    world.job("large", 4, cpu=1)
    assert world.run(40).wait("large").held
    return world


def test_a_group_with_pods_is_told_who_holds_the_resources():
    world = held_for_large()
    world.job("small", cpu=1)
    wait = world.run(2).wait("small")
    assert wait.cause is Cause.ROOM_HELD
    assert wait.summary == f"It would fit, but the free resources are reserved for {LARGE}."
    assert "runningEstimate" not in wait.advice


def test_a_run_time_is_advised_where_it_could_help():
    world = World(conf(claimAfter="30s"))
    world.node(cpu=4)
    world.job("running", 2, cpu=1, estimate=600)
    world.job("large", 4, cpu=1)
    world.run(40).job("small", cpu=1)
    assert "runningEstimate" in world.run(2).wait("small").advice


def test_a_job_is_called_by_its_own_name():
    world = held_for_large()
    group = world.objects[POD_GROUPS]["default/large"]
    owner = OwnerReference(api_version=JOBS.api_version, kind="Job", name="train", controller=True)
    world.put(
        POD_GROUPS, replace(group, metadata=replace(group.metadata, owner_references=[owner]))
    )
    world.job("small", cpu=1)
    assert world.run(2).wait("small").holders == "Job train, which has waited a long time"


def test_a_whole_backlog_is_told_whether_or_not_it_is_admitted():
    world = held_for_large()
    for index in range(12):
        world.job(f"alike-{index}", cpu=1)
    for index in range(12):
        world.job(f"varied-{index}", cpu=f"{500 + index // 2}m")
    world.job("too-large-anyway", cpu=3)
    names = [name for name in world.run(RENEWED).jobs if "-" in name][:-1]

    assert not any(map(world.admitted, ("alike-11", "varied-10")))
    assert {stored(world, name).reason for name in names} == {Cause.ROOM_HELD}
    assert all(LARGE in stored(world, name).message for name in names)
    assert "The cluster is full" in stored(world, "too-large-anyway").message


def test_only_holders_that_are_in_the_way_are_named():
    world = World(conf(claimAfter="30s"))
    for zone in "abc":
        world.node(zone, cpu=2, labels={"zone": zone, "wanted": str(zone != "a")})
        world.queue(zone)
        world.job(f"running-{zone}", cpu=1, nodeSelector={"zone": zone}, queue=zone)
        world.run().job(zone, cpu=2, nodeSelector={"zone": zone}, queue=zone)
    world.run(40).job("one", cpu=1, nodeSelector={"wanted": "True"}, queue="a")
    world.job("two", 2, cpu=1, nodeSelector={"wanted": "True"}, queue="a")
    world.run(2)

    assert len(world.engine.reservations.every()) == 3
    named = {
        job: [z for z in "abc" if f"PodGroup {z}," in world.wait(job).holders]
        for job in ("one", "two")
    }
    assert named == {"one": ["b"], "two": ["b", "c"]}


def test_of_many_holders_three_are_named():
    world = World()
    world.node(cpu=18)
    for index in range(6):
        workers(world, f"mpi-{index}")
    world.job("j", cpu=5)
    holders = world.run(2).wait("j").holders
    assert holders.count("which has a later stage to start") == 3
    assert holders.endswith("; and for other work")


@pytest.mark.parametrize(("cpu", "named"), [(2, True), (3, False)])
def test_a_queues_limit_names_the_holder_if_only_reserved_quota_reaches_it(cpu, named):
    world = half_busy(cpu=32)
    world.queue("default", capability={"cpu": 4})
    world.job("large", 4, cpu=1)
    world.run(40).job("small", cpu=cpu)
    world.job("equal", cpu=cpu)
    world.run(RENEWED)

    assert (stored(world, "small").reason, world.wait("large").holders) == (Cause.QUEUE_LIMIT, "")
    assert [LARGE in stored(world, name).message for name in ("small", "equal")] == [named] * 2


def test_resources_promised_to_a_holders_min_resources():
    world = half_busy()
    world.job("large", cpu=1, group={"minResources": {"cpu": 4}})
    world.run(40).job("small", cpu=1)
    assert world.run(2).wait("small").holders == LARGE


def test_a_reservation_after_evictions():
    world = World(conf(actions="preempt"))
    world.terminate_for = 60
    world.node(cpu=4)
    world.job("low", cpu=2)
    world.run().job("high", cpu=4, priority=5)
    world.run(1).job("small", cpu=1)
    assert world.run(2).wait("small").holders.startswith("PodGroup high, which has evicted")


def test_a_reservation_for_a_lost_pod():
    world = half_busy(cpu=2)
    world.jobs["running"].templates.pop("running-0")
    world.remove(PODS, "running-0")
    world.job("small", cpu=1)
    assert world.run(2).wait("small").holders == "PodGroup running, which is replacing a lost pod"


def test_the_place_that_is_kept_for_a_moved_pod():
    world = two_half_full_nodes()
    world.replace_after, world.terminate_for = 100, 50
    world.job("large", cpu=4)
    world.until_a_move().job("small", cpu=1)
    world.job("pair", 2, cpu=2)
    assert world.run(2).wait("large").summary.startswith("Pods are being moved for it")
    assert world.wait("pair").holders == (
        "PodGroup large, which will start once pods have been moved; "
        "and for the replacement of pod web-0, which is being moved"
    )
    wait = world.run(90).wait("small")
    assert wait.cause is Cause.ROOM_HELD
    assert wait.holders == "the replacement of pod web-0, which is being moved"


def test_the_stored_reason_follows_the_holder():
    world = held_for_large()
    names = [world.job(f"small-{index}", cpu=1).name for index in range(8)]
    world.run(20).job("urgent", 2, cpu=2, priority=5)
    assert all(LARGE in stored(world, name).message for name in names)

    world.run(RENEWED)
    assert all("for PodGroup urgent," in stored(world, name).message for name in names)

    world.pod("foreign", cpu=2, nodeName="node-0", restartPolicy="Always")
    world.run(RENEWED)
    assert not any("are reserved for" in stored(world, name).message for name in names)


def test_a_holder_of_another_namespace_is_known_only_by_its_queue():
    world = half_busy()
    elsewhere(world, "secret", 4, cpu=1)
    world.run(40).job("small", cpu=1)
    condition = stored(world.run(2), "small")
    assert "for a job in queue default, which has waited" in condition.message
    assert "secret" not in repr(condition)
    assert "private" not in repr(condition)


@pytest.mark.parametrize(
    ("template", "cause"),
    [({"cpu": 3}, Cause.CLUSTER_FULL), ({"nodeSelector": {"no": "such"}}, Cause.NEVER_FITS)],
)
def test_a_fifo_queue_quotes_only_the_code_of_another_namespaces_reason(template, cause):
    world = half_busy()
    world.queue("strict", dequeueStrategy="fifo")
    elsewhere(world, "secret", 1, queue="strict", **template)
    world.run(2).job("small", cpu=1, queue="strict")
    message = stored(world.run(10), "small").message
    assert f"and a job in queue strict waits because {cause.clause}." in message
    assert "secret" not in message
