"""A refused bind stays in the reason for as long as it matters."""

from pyroclast.api.waits import Cause
from tests.scheduler.engine.explain.test_reasons import pod_reason, stored
from tests.scheduler.world import World


def test_a_refused_bind_is_shown_also_once_other_work_has_filled_the_cluster():
    world = World()
    world.node(cpu=1)
    world.failing_binds["j-0"] = 1000
    world.job("j", cpu=1)
    world.run().job("other", cpu=1)

    for _ in range(2):
        assert world.run(100).running() == {"other": 1}
        condition = stored(world, "j")
        assert condition.reason == Cause.BIND_FAILED
        assert "refused to bind one of its pods: denied. For now, too little" in condition.message
        assert pod_reason(world, "j") == "Unschedulable"  # the policy may be gone by now
        world.restart()
        assert world.run().wait("j").cause is Cause.BIND_FAILED

    world.failing_binds.clear()
    world.finish("other")
    assert world.run(1).wait("j") is None


def test_a_bind_that_met_an_outage_is_not_given_as_the_reason_for_a_later_wait():
    world = World()
    world.node(cpu=1)
    world.failing_binds["j-0"], world.outage = 1, True
    world.job("j", cpu=1)
    assert world.run().fresh_wait("j").cause is Cause.BIND_FAILED
    world.job("other", cpu=1)
    assert world.run(100).running() == {"other": 1}
    assert stored(world, "j").reason == Cause.CLUSTER_FULL


def test_a_refusal_is_forgotten_once_that_pod_is_bound():
    world = World()
    world.node(cpu=1)
    world.failing_binds["j-0"] = 1
    world.job("j", 2, minimum=1, cpu=1)
    assert world.run(10).wait("j").cause is Cause.CLUSTER_FULL
