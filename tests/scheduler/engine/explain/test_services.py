"""Nobody is told to wait for a service, which never ends."""

import pytest

from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.explain.full_clusters import REQUIRED
from tests.scheduler.engine.explain.scenes import actions, apart_from, limited_to_two_cpus, service
from tests.scheduler.engine.explain.test_holders import elsewhere
from tests.scheduler.engine.explain.test_reasons import stored
from tests.scheduler.world import World


@pytest.mark.parametrize(
    "size", [{"cpu": 3}, {"limits": vgpu(9000)}, {"limits": vgpu(100, cores=60)}]
)
def test_services_in_the_way_are_named_and_not_waited_for(size):
    world = World()
    world.node(cpu=4, cards=1)
    service(world, "web", **size)
    service(world, "tiny", cpu="100m")
    world.job("batch", cpu="100m")
    world.run().job("j", **size)

    wait = world.run().wait("j")

    assert wait.summary.endswith("A service that never ends is in its way: pod web on node node-0.")
    assert wait.advice == "delete or move pod web on node node-0, or add nodes that suit it."


def test_services_are_not_blamed_while_other_work_can_end():
    world = World()
    world.nodes(2, cpu=2)
    service(world, "web", cpu=2)
    world.job("batch", cpu=2)
    world.run().job("j", cpu=2)
    assert world.run().wait("j").ends_by_itself
    world.job("both", 2, cpu=2)
    assert not world.run().wait("both").ends_by_itself


def test_services_of_another_namespace_are_only_counted():
    world = World()
    world.node(cpu=2)
    elsewhere(world, "secret", 2, cpu=1, restartPolicy="Always")
    world.run().job("j", cpu=2)
    assert "in its way: 2 pods of other namespaces on node node-0." in world.run().wait("j").summary
    assert "secret" not in repr((world.wait("j"), stored(world, "j")))


@pytest.mark.parametrize("kind", ["capability", "node group"])
def test_services_that_take_a_queues_limit(kind):
    world = limited_to_two_cpus(32)
    if kind == "capability":
        world.queue(
            "default", capability={"cpu": 2}, affinity={"nodeGroupAffinity": {REQUIRED: ["x"]}}
        )
    service(world, "web", cpu=2)
    world.run().job("j", cpu=1)
    wait = world.run().wait("j")
    assert (wait.cause, wait.ends_by_itself) == (Cause.QUEUE_LIMIT, False)
    assert wait.advice.startswith("delete or move pod web, or raise the limit of queue default")


def test_a_service_that_an_affinity_avoids_is_named_once_the_job_has_waited():
    world = World()
    world.node()
    service(world, "web", labels={"app": "web"})
    service(world, "harmless")
    world.run().job("j", cpu=1, **apart_from("web"))
    assert "is in its way: pod web on node node-0." in stored(world.run(100), "j").message


def test_pods_that_keep_each_other_off_too_few_nodes_are_not_told_to_wait():
    world = World()
    world.nodes(2)
    service(world, "harmless")
    world.job("j", 3, labels={"app": "j"}, **apart_from("j"))
    assert actions(world.run().fresh_wait("j")) == [Action.LOOSEN_CONSTRAINTS]
