"""In a full cluster with a backlog, a Job that has no pods yet is given its real cause."""

import pytest

from controllers.job.blueprint import Blueprint
from pyroclast.api.core import NODES
from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.api.pod import PODS
from pyroclast.api.stages import FIRST_STAGE
from pyroclast.api.waits import Cause
from sandbox.nodes.builder import node
from tests.e2e.harness import builders
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.explain.scenes import limited_to_two_cpus, service
from tests.scheduler.engine.explain.test_live import ask, timed
from tests.scheduler.world import World

WHOLE = vgpu(percent=100)


@pytest.fixture
def world():
    world = World()
    world.node("busy", cards=1, labels={"pool": "busy"})
    world.node("served", cards=1, labels={"pool": "served"})
    cordoned = node("cordoned", cards=1, labels={"pool": "cordoned"})
    world.put(NODES, cordoned | {"spec": {"unschedulable": True}})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
    service = builders.pod("web", limits=WHOLE, restartPolicy="Always", group="web")
    service["spec"]["nodeSelector"] = {"pool": "served"}
    service["metadata"]["ownerReferences"] = [owner]
    world.group("web")
    world.put(PODS, service)
    world.run()
    for index in range(8):
        timed(world, f"backlog-{index}", limits=WHOLE, cpu=index + 1)
    return world


def answer_for(world, annotation=None, **template):
    """Submit a Job of the same size as the last of the backlog, so that it is not admitted."""
    template = {"limits": WHOLE, "cpu": 8} | template
    body = builders.job("mine", builders.task(**template))
    annotation = annotation or Blueprint(parse(body, Job)).group_annotations[FIRST_STAGE]
    timed(world, "mine", 3600, group={"annotations": {FIRST_STAGE: annotation}}, **template)
    assert not world.admitted("mine")
    stored = world.wait("mine").cause
    answer = ask(world, "mine", queue="default")
    assert world.wait("mine").cause == stored
    found = answer.groups["mine"]
    assert (answer.line.entries[-1].cause, answer.line.entries[-1].place) == (
        found.wait.cause,
        found.place,
    )
    return found


@pytest.mark.parametrize(
    ("template", "cause", "words"),
    [
        ({"nodeSelector": {"pool": "cordoned"}}, Cause.NEVER_FITS, "uncordon node cordoned"),
        ({"nodeSelector": {"pool": "absent"}}, Cause.NEVER_FITS, "loosen its node selector"),
        ({"nodeSelector": {"pool": "served"}}, Cause.CLUSTER_FULL, "never ends"),
        ({"limits": WHOLE | {"volcano.sh/vgpu-mem": 1}}, Cause.NEVER_FITS, "vgpu-mem"),
    ],
)
def test_a_job_that_waiting_will_not_start_is_told_so_and_promised_no_start(
    world, template, cause, words
):
    found = answer_for(world, **template)
    assert (found.wait.cause, found.place.start) == (cause, None)
    assert words in found.wait.message()


def test_a_job_that_only_lacks_a_gpu_is_told_which_and_keeps_its_start(world):
    found = answer_for(world, nodeSelector={"pool": "busy"})
    assert found.wait.summary == "It needs 1 empty Tesla T4, and none is empty."
    assert found.place.start > world.now


def test_a_taint_is_not_blamed_as_the_pods_may_be_given_its_toleration(world):
    world.node("busy", cards=1, taints=["gpu:NoSchedule"], labels={"pool": "busy"})
    assert answer_for(world, nodeSelector={"pool": "busy"}).wait.cause is Cause.IN_LINE


@pytest.mark.parametrize("annotation", ["[", '[{"pods": 5000}]', " " * 10_000 + "[]"])
def test_a_bad_annotation_is_ignored(world, annotation):
    assert answer_for(world, annotation).wait.cause is Cause.IN_LINE


def test_a_service_that_takes_a_node_groups_limit_is_named_although_the_capability_refuses_first():
    world = limited_to_two_cpus(32, capability={"cpu": 3})
    service(world, "web", cpu=2)
    world.run().group("batch")
    world.pod("batch", group="batch", cpu=1, nodeName="node-0")
    body = builders.job("mine", builders.task(cpu=1))
    world.run().job(
        "mine", cpu=1, group={"annotations": Blueprint(parse(body, Job)).group_annotations}
    )
    assert world.run().wait("mine").ends_by_itself
    assert ask(world, "mine").groups["mine"].wait.advice.startswith("delete or move pod web")
