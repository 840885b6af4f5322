"""The pods of a deleted PodGroup count against limits until they have gone."""

import pytest

from pyroclast.api import names, submitter
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from scheduler.engine.ingest.orphans import BELIEVED_FOR
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World

LIMITS = {
    "queue": {"capability": {"cpu": "1"}},
    "user": {"annotations": {PER_USER: "running=1"}},
    "model": {"annotations": {GPU_QUOTA: "T4=1"}},
}
OF_A_JOB = {names.QUEUE_NAME: "lab", submitter.USER: "ann"}


def stopping(limit, seconds, annotations=OF_A_JOB):
    """One of ann's jobs is deleted and takes so long to stop. Another of hers waits."""
    world = World()
    world.terminate_for = seconds
    world.node(cards=4)
    world.queue("lab", **LIMITS[limit])
    size = {"queue": "lab", "user": "ann", "cpu": 1, "limits": vgpu(16384)}
    world.job("old", annotations=dict(annotations), **size)
    world.run(1).job("new", **size)
    assert world.run(1).running() == {"old": 1}
    del world.jobs["old"]
    world.remove(POD_GROUPS, "old")
    world.delete("old-0")
    return world


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_holds_until_the_pods_have_gone(limit, restarts):
    world = stopping(limit, 30)
    if restarts:
        world.restart()
    assert not world.run(29).bound("new")
    assert world.run(3).bound("new")


@pytest.mark.parametrize("limit", LIMITS)
def test_what_a_pod_says_of_itself_holds_others_back_only_for_a_while(limit):
    world = stopping(limit, 3600)
    world.restart()
    assert not world.run(BELIEVED_FOR - 1).bound("new")
    assert world.run(3).bound("new")


def test_a_pod_that_names_no_queue_that_exists_is_charged_to_none():
    world = stopping("queue", 30, {names.QUEUE_NAME: "other"})
    world.restart()
    assert world.run(1).bound("new")
    assert "other" not in world.engine.cluster.queues.by_name


def test_a_group_that_is_made_again_is_charged_for_good():
    world = stopping("queue", 3600)
    world.restart()
    world.run(1).group("old", queue="lab")
    assert not world.run(2 * BELIEVED_FOR).bound("new")
