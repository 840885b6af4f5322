"""Placing work on what a node oversubscribes."""

import pytest

from pyroclast.api.agent import BATCH_CPU
from tests.scheduler.world import World

CPU, MEMORY = "volcano.sh/oversubscription-cpu", "volcano.sh/oversubscription-memory"


def test_annotations_add_to_a_node_and_wake_the_work_that_waits():
    world = World()
    world.node(cpu=2, memory="1Gi")
    world.job("large", cpu=3, memory="2Gi")
    world.job("larger", cpu=4, memory="2Gi")
    world.run()
    assert world.running() == {}

    world.node(cpu=2, memory="1Gi", annotations={CPU: "1000.5", MEMORY: str(2**32)})
    world.run()

    assert world.running() == {"large": 1}


@pytest.mark.parametrize("value", ["lots", "-1000", "NaN", ""])
def test_a_bad_annotation_neither_adds_nor_takes_away(value):
    world = World()
    world.node(cpu=2, annotations={CPU: value})
    world.job("work", 3, minimum=1, cpu=1)
    world.run()

    assert world.running() == {"work": 2}


def test_batch_resources_are_used_on_a_full_node_as_they_are_reported():
    def offer(millicores):
        world.node(cpu=2, resources={BATCH_CPU: millicores})
        world.run()
        return world.running()

    world = World()
    world.node(cpu=2)
    world.job("service", cpu=2)
    world.job("batch", 3, minimum=2, limits={BATCH_CPU: 500})
    world.run()
    assert BATCH_CPU in world.fresh_wait("batch").message()

    assert offer(900) == {"service": 1}
    assert offer(1200) == offer(100) == {"service": 1, "batch": 2}
    assert offer(1500) == {"service": 1, "batch": 3}
