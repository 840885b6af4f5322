"""Random histories of a full cluster of gpu-share, gpu-number and Ascend nodes, with a backlog."""

import os
from collections import Counter
from random import Random

import pytest

from pyroclast.api.policy import GPU_QUOTA
from pyroclast.gpus.gpu_share import INDEX, MEMORY, NUMBER
from tests.scheduler.devices.test_ascend import NODE, NPU, SOFT, npu
from tests.scheduler.devices.test_gpu_share import containers, switched
from tests.scheduler.engine.queueing.oracle import CheckedWorld

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "2")))
SIZE = 16000
NODES = {
    "share": {"protocol": "gpu-share", "card_memory": SIZE},
    "number": {"protocol": "gpu-number"},
    "npu": NODE | {"annotations": {"hami-vnpu-core": "true"}},
}
PODS = {
    "share": [{"limits": {MEMORY: size}} for size in (2000, 5000, 9000, SIZE)],
    "number": [{"limits": {NUMBER: number}} for number in (1, 1, 2)],
    "npu": [
        *({"limits": npu(size)} for size in (3000, 4000, 12000, 24000)),
        {"limits": npu(cards=2)},
        {"limits": npu(5000, cores=40), "annotations": SOFT},
        {"containers": containers(npu(3000), npu(7000))},
    ],
}
QUOTA = 3


def assert_nothing_is_overcommitted(world):
    """Judged from the pods alone."""
    parts, limited = Counter(), 0
    for pod in (each for each in world.pods() if each.spec.node_name and not each.finished):
        node, written = pod.spec.node_name, pod.metadata.annotations
        limits = pod.spec.containers[0].resources.limits
        if not limits:
            continue
        if NPU in limits:
            text = written["hami.io/Ascend310P-devices-allocated"].replace(";", "")
            cards = [entry.split(",") for entry in text.split(":") if entry]
            asked = sum(int(each.resources.limits[NPU]) for each in pod.spec.containers)
            assert len({card for card, *_ in cards}) == asked
            for card, _, memory, cores in cards:
                assert card.startswith(f"NPU-{node}-")
                parts[card, "memory"] += int(memory) / 21527
                parts[card, "cores"] += int(cores) / 100
            continue
        indexes = written[INDEX].split(",")
        assert node.startswith("share" if MEMORY in limits else "number")
        assert len(indexes) == int(limits.get(NUMBER, 1))
        for index in indexes:
            parts[node, index] += (part := int(limits.get(MEMORY, SIZE)) / SIZE)
            limited += part * pod.group_key.endswith("limited")
    assert max(parts.values(), default=0) <= 1 + 1e-9
    assert limited <= QUOTA


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_overcommitted_no_wake_up_is_missed_and_all_work_ends(seed):
    rng = Random(seed)
    actions = rng.choice(["", "preempt", "preempt, reclaim"])
    switches = "GPUSharingEnable", "GPUNumberEnable", "AscendHAMiVNPUEnable"
    world = CheckedWorld(switched(*switches, actions=actions))
    world.after_step = lambda: assert_nothing_is_overcommitted(world)
    world.queue("limited", annotations={GPU_QUOTA: f"gpus={QUOTA}"})
    kinds = rng.sample(list(NODES), rng.randint(1, 3))
    nodes = [(kind, index) for kind in kinds for index in range(2)]

    def put_node(kind, index, unhealthy=()):
        world.node(f"{kind}-{index}", cpu=12, cards=3, unhealthy=unhealthy, **NODES[kind])

    def submit():
        queue, pods = rng.choice([("default", 1), ("default", 2), ("default", 3), ("limited", 1)])
        pod = rng.choice([*PODS[rng.choice(kinds)], {}])
        wide = 2 in pod.get("limits", {}).values()  # only one such pod fits on a node
        world.job(
            f"j{len(world.jobs)}-{queue}",
            min(pods, 2) if wide else pods,
            queue=queue,
            cpu=rng.choice([1, 2, 4]),
            priority=rng.choice([0, 0, 5]),
            runs_for=rng.choice([20, 100, 400]),
            **pod,
        )

    for node in nodes:
        put_node(*node)
    for _ in range(8 * len(kinds)):
        submit()
    waited = 0
    for _ in range(25):
        rng.choices(
            [
                submit,
                lambda: put_node(*rng.choice(nodes), rng.choice([(), [0], [2]])),
                lambda: [world.delete(name) for name in list(world.bound())[:1]],
                world.restart,
            ],
            [10, 2, 1, 0.5],
        )[0]()
        world.run(rng.choice([0, 3, 12, 40]))
        waited += any(not job.started for job in world.jobs.values())
    for node in nodes:
        put_node(*node)
    world.run(30_000)
    assert waited
    assert [job.name for job in world.jobs.values() if not job.finished] == []
