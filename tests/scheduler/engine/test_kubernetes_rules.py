"""Pods and nodes that the engine must read as kube-scheduler does."""

from msgspec.structs import replace

from pyroclast.api.meta import parse
from pyroclast.api.pod import PODS, PodStatus
from tests.scheduler.world import World


def test_a_pod_gives_back_the_resources_of_a_resize_that_is_infeasible():
    world = World()
    world.node(cpu=4)
    pod = world.pod("resized", nodeName="node-0", cpu=100)
    world.job("j", cpu=3)
    assert world.run().running() == {}
    status = {
        "phase": "Running",
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": 1}}}],
    }
    world.put(PODS, replace(pod, status=parse(status, PodStatus)))
    world.job("one-too-many", cpu=1)
    assert world.run().running() == {"j": 1}


def test_a_toleration_compares_numbers():
    world = World()
    for level in (850, 900, 950):
        world.node(f"sla-{level}", taints=[f"sla={level}:NoSchedule"])
    for operator in ("Gt", "Lt"):
        world.job(operator, tolerations=[{"key": "sla", "operator": operator, "value": "900"}])
    assert world.run().bound() == {"Gt-0": "sla-950", "Lt-0": "sla-850"}
