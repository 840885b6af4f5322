"""Shapes, free totals and "can never fit" are cached, and must equal a fresh computation."""

import copy
import random

import pytest

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.api.waits import Cause
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.state import shapes as shapes_module
from scheduler.engine.state.shapes import Shapes
from tests.e2e.harness.builders import pod, vgpu
from tests.scheduler.world import World, conf

SMALL, LARGE = {"requests": {"cpu": "1"}}, {"requests": {"cpu": "4"}}
SIDECAR = {"name": "side", "restartPolicy": "Always", "resources": SMALL}
RUNS_SMALL = {"containerStatuses": [{"name": "main", "resources": SMALL}]}
IN_ZONE = {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}
ZONED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [IN_ZONE]}}
INFEASIBLE = {"type": "PodResizePending", "reason": "Infeasible"}
RULES = {"deviceshare.GPUExclusiveRules": [{"team": "a"}]}
CHANGES = [
    ("spec", {"overhead": {"cpu": "1"}}),
    ("spec", {"resources": {"requests": {"cpu": "3"}}}),
    ("spec", {"initContainers": [SIDECAR]}),
    ("spec", {"nodeSelector": {"a": "b"}}),
    ("spec", {"tolerations": [{"operator": "Exists"}]}),
    ("spec", {"affinity": {"nodeAffinity": ZONED}}),
    ("spec", {"resourceClaims": [{"name": "claim"}]}),
    ("container", {"image": "other"}),
    ("container", {"name": "renamed"}),
    ("container", {"ports": [{"hostPort": 80}]}),
    ("container", {"resources": LARGE}),
    ("status", RUNS_SMALL),
    ("status", {"containerStatuses": [{"name": "main", "resources": LARGE}]}),
    (
        "status",
        {
            "containerStatuses": [
                {"name": "main", "resources": SMALL, "allocatedResources": {"cpu": "5"}}
            ]
        },
    ),
    ("status", {"initContainerStatuses": [{"name": "side", "resources": LARGE}]}),
    ("status", {"resources": LARGE}),
    ("status", {"resources": LARGE, "allocatedResources": {"cpu": "6"}}),
    ("status", RUNS_SMALL | {"resize": "Infeasible"}),
    ("status", RUNS_SMALL | {"conditions": [INFEASIBLE]}),
    ("labels", {"team": "a"}),
    ("annotations", {"volcano.sh/resource-strategy-weight": "{}"}),
    ("annotations", {"nvidia.com/use-gputype": "T4"}),
    ("annotations", {"nvidia.com/nouse-gputype": "T4"}),
    ("annotations", {"volcano.sh/vgpu-use-gpuuuid": "a"}),
    ("annotations", {"volcano.sh/vgpu-nouse-gpuuuid": "a"}),
    ("annotations", {"volcano.sh/vgpu-mode": "mig"}),
    ("annotations", {"volcano.sh/vgpu-podgroup-policy": "spread"}),
    ("annotations", {names.GROUP_NAME: "other"}),
]


def changed(*changes):
    body = copy.deepcopy(pod("p", cpu=2, limits=vgpu(1000), group="group")) | {"status": {}}
    parts = body | body["metadata"] | {"container": body["spec"]["containers"][0]}
    for part, fields in changes:
        parts[part].update(fields)
    return parse(body, Pod)


def fields_of(shape):
    return shape.request, shape.cards, shape.constraints, shape.annotations, shape.problem


@pytest.mark.parametrize("arguments", [{}, RULES], ids=["default", "exclusive rules"])
def test_a_cached_shape_is_the_one_that_parsing_gives(arguments):
    kinds = World(conf({"name": "deviceshare", "arguments": arguments})).engine.cluster.device_kinds
    shapes, pods = Shapes(kinds), [changed(one, other) for one in CHANGES for other in CHANGES]
    cached = [shapes.of(each) for each in (changed(), *pods)][1:]
    for each, shape in zip(pods, cached, strict=True):
        assert fields_of(shape) == fields_of(Shapes(kinds).of(each))
    assert shapes.of(changed(("container", {"image": "other"}))) is not shapes.of(changed())


def test_a_pod_like_an_earlier_one_is_not_parsed(monkeypatch):
    shapes = Shapes(World().engine.cluster.device_kinds)
    first = shapes.of(changed())
    monkeypatch.setattr(shapes_module, "pod_request", None)
    later = changed(("spec", {"nodeName": "n"}), ("status", {"phase": "Running"}))
    assert shapes.of(later) is first


@pytest.mark.parametrize("seed", range(5))
def test_free_totals_equal_a_sum_over_all_nodes(seed):
    dice, world = random.Random(seed), World()
    cluster = world.engine.cluster
    for step in range(120):
        name, roll = f"node-{dice.randrange(12)}", dice.random()
        if roll < 0.2:
            protocol = dice.choice(["volcano", "hami"])
            world.node(name, cpu=dice.choice([1, 8]), cards=dice.randrange(3), protocol=protocol)
        elif roll < 0.25 and name in world.objects[NODES]:
            world.remove(NODES, name)
        else:
            limits = dice.choice([{}, vgpu(9000, cores=30), {"nvidia.com/gpu": 1}])
            world.job(f"j{step}", dice.randint(1, 3), cpu=1, limits=limits, runs_for=40)
        world.run(dice.randrange(8))
        assert cluster.free() == cluster.offered(cluster.nodes.schedulable, free=True)


@pytest.fixture
def waiting_pair():
    """Two pods that need both of two busy nodes, and a function that judges them."""
    world = World()
    world.nodes(2, cards=1)
    world.job("running", 2, limits=vgpu())
    world.run().job("pair", 2, limits=vgpu(), group={"minResources": {}})
    engine = world.run(1).engine
    errors = FitErrors(engine.cluster, engine.profile, engine.parts.ingest.placer)
    batch = list(engine.cluster.groups["default/pair"].waiting.values())
    assert (len(batch), errors.impossible(batch)) == (2, None)
    return world, lambda: errors.impossible(batch)


def test_an_equal_batch_is_not_counted_again_while_no_node_changes(waiting_pair, monkeypatch):
    world, impossible = waiting_pair
    monkeypatch.setattr(world.engine.cluster, "copies", None)
    assert impossible() is None


def test_a_batch_becomes_impossible_when_a_node_is_tainted(waiting_pair):
    world, impossible = waiting_pair
    world.node("node-1", cards=1, taints=["a=b:NoSchedule"])
    assert impossible().cause is Cause.NEVER_FITS


def test_a_batch_becomes_impossible_when_a_nodes_gpus_go_out_of_use(waiting_pair):
    world, impossible = waiting_pair
    world.pod("bad", nodeName="node-1", limits=vgpu(1), annotations={names.VGPU_ASSIGNED: "?"})
    assert impossible().cause is Cause.NEVER_FITS
