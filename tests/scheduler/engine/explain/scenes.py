"""What the tests of pending reasons set up and look at."""

import json

from msgspec.structs import replace

from pyroclast.api.core import NODES, NodeSpec
from pyroclast.api.queue import NODE_GROUP_LIMITS
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.scheduler.engine.explain.full_clusters import CORDON, REQUIRED
from tests.scheduler.world import World, conf

H100 = {"card_type": "NVIDIA-H100", "card_memory": 81920}


def actions(wait):
    return [each.action for each in wait.remedies]


def taint(world, name, *taints):
    spec = NodeSpec(unschedulable=CORDON in taints, taints=list(taints))
    world.put(NODES, replace(world.objects[NODES][name], spec=spec))


def service(world, name, queue="default", **template):
    world.group(name, queue=queue)
    world.pod(name, group=name, restartPolicy="Always", **template)


def limited_to_two_cpus(cpu, **queue):
    world = World(conf("nodegroup"))
    world.node(cpu=cpu, labels={NODE_GROUP: "x"})
    world.queue(
        "default",
        annotations={NODE_GROUP_LIMITS: json.dumps({"x": {"cpu": 2}})},
        affinity={"nodeGroupAffinity": {REQUIRED: ["x"]}},
        **queue,
    )
    return world


def apart_from(app):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}
