"""Cost follows change: on a full cluster, scheduling attempts do not follow the backlog."""

from random import Random

import pytest
from msgspec.structs import replace

from pyroclast.api.core import NODES
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.meta import parse
from sandbox.nodes import builder
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.queueing.scenes import cordon
from tests.scheduler.plugins.network_topology import fabric
from tests.scheduler.plugins.placement.parts import apart_from, resident
from tests.scheduler.world import World

GPU = "nvidia.com/gpu"
QUEUES = ("a", "b", "c")
WORKLOADS = ("whole GPUs", "vGPU", "anti-affinity", "hard topology")


def gpu_node(workload, index):
    gpus = {"cards": 2} if workload == "vGPU" else {"resources": {GPU: 8}}
    return builder.node(f"node-{index}", cpu=64, labels={"rack": f"r{index // 4}"}, **gpus)


def submit(world, workload, name, rng):
    options = {"cpu": f"{rng.randint(100, 4000)}m", "limits": {GPU: rng.choice([1, 2, 4, 8])}}
    match workload:
        case "vGPU":
            options["limits"] = vgpu(rng.randrange(2000, 16000, 250))
        case "anti-affinity":
            options |= {"labels": {"app": name}, "affinity": apart_from(name)}
        case "hard topology":
            options["group"] = {"networkTopology": fabric.hard(1)}
    return world.job(name, rng.randint(1, 4), queue=rng.choice(QUEUES), **options)


def busy(workload, backlog, *, pods_first):
    """Eight GPU nodes are as full as they can be. Another scheduler has two small pods."""
    world, rng = World(), Random(0)
    for index in range(8):
        world.put(NODES, gpu_node(workload, index))
    for rack in ("r0", "r1"):
        world.put(HYPER_NODES, fabric.hypernode(rack, 1, fabric.labelled({"rack": rack})))
    for queue in QUEUES:
        world.queue(queue)
    world.node("no-gpus")
    resident(world, "small", "node-0", cpu="100m")
    resident(world, "foreign", "no-gpus", cpu=8)
    world.job("cpu-only", cpu=8, nodeSelector={"kubernetes.io/hostname": "no-gpus"})
    for index in range(backlog):
        job = submit(world, workload, f"j{index}", rng)
        if pods_first:
            world._make_pods(job, None)
    assert len(world.run(100).running()) < backlog / 2
    return world


def attempts_after(world, change):
    before = world.engine.attempts
    change(world)
    return world.run(15).engine.attempts - before


def report_status(world, **status):
    node = world.objects[NODES]["node-1"]
    given = parse(status, type(node.status))
    changed = {field: getattr(given, field) for field in status}
    world.put(NODES, replace(node, status=replace(node.status, **changed)))


def heartbeat(world):
    node = world.objects[NODES]["node-1"]
    annotations = node.metadata.annotations | {"volcano.sh/node-vgpu-handshake": "Reported now"}
    world.put(NODES, replace(node, metadata=replace(node.metadata, annotations=annotations)))


USELESS = {
    "an image pull": lambda world: report_status(world, images=[{"names": ["x"], "sizeBytes": 9}]),
    "a heartbeat": heartbeat,
    "another scheduler's small pod ends": lambda world: world.end(world.get("small")),
    "its pod ends on a node without GPUs": lambda world: world.end(world.get("foreign")),
    "our job ends on a node without GPUs": lambda world: world.finish("cpu-only"),
    "a cordon": lambda world: cordon(world, "no-gpus"),
}


@pytest.mark.parametrize("pods_first", [False, True], ids=["jobs", "pods first"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_an_event_that_can_help_nobody_causes_no_attempt(workload, pods_first):
    world = busy(workload, 60, pods_first=pods_first)
    attempts = {name: attempts_after(world, change) for name, change in USELESS.items()}
    assert attempts == dict.fromkeys(USELESS, 0)


@pytest.mark.parametrize("pods_first", [False, True], ids=["jobs", "pods first"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_cordoning_a_full_node_makes_only_those_plan_again_who_had_reserved_it(
    workload, pods_first
):
    world = busy(workload, 60, pods_first=pods_first)
    owners = len(world.engine.reservations.every())
    assert attempts_after(world, lambda world: cordon(world, "node-2")) <= owners


def attempts_for_each_start(workload, backlog, pods_first):
    """A longer backlog has more that fits, so attempts are counted per job that starts.

    A Job whose total fits what is free is admitted, even if its pods then find no nodes. That costs
    two attempts once in its life, which are left out.
    """
    world, attempts = busy(workload, backlog, pods_first=pods_first), 0
    first, admitted = set(world.running()), admitted_jobs(world)
    for name in sorted(first - {"cpu-only"})[:6]:
        attempts += attempts_after(world, lambda world, name=name: world.finish(name))
    attempts -= 2 * len(admitted_jobs(world) - admitted - world.running().keys())
    return attempts / len(world.running().keys() - first)


def admitted_jobs(world):
    return {name for name, job in world.jobs.items() if not job.finished and world.admitted(name)}


@pytest.mark.parametrize("pods_first", [False, True], ids=["jobs", "pods first"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_attempts_after_a_finished_job_do_not_grow_with_the_backlog(workload, pods_first):
    short, long = (attempts_for_each_start(workload, size, pods_first) for size in (40, 400))
    assert long <= 2 * max(short, 2)
