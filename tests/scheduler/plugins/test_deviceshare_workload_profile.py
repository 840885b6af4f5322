"""What the default GPU policy learns from the pods that it sees."""

import pytest

from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from scheduler.engine.state.shapes import Shapes
from scheduler.plugins.deviceshare.workload_profile import WorkloadProfile
from tests.e2e.harness import builders
from tests.scheduler.world import World

SHAPES = Shapes(World().engine.cluster.device_kinds)


def shape(card_memory=None, **options):
    limits = builders.vgpu(card_memory) if card_memory else None
    return SHAPES.of(parse(builders.pod("any", limits=limits, **options), Pod))


def feed(mix, shapes):
    """How often the samples changed."""
    return sum(mix.add(each) for each in shapes)


@pytest.fixture
def mix():
    return WorkloadProfile("nvidia.com/gpu")


def test_weights_follow_the_pods_seen(mix):
    common, rare = shape(1000), shape(2000)
    feed(mix, [common, common, common, rare] * 50)
    assert dict(mix.samples) == pytest.approx({common: 0.75, rare: 0.25}, abs=0.05)


def test_pods_that_take_no_gpu_are_no_part_of_it(mix):
    assert feed(mix, [shape(cpu=1), shape(1000, resourceClaims=[{"name": "never"}])]) == 0
    assert mix.samples == []


def test_nearly_equal_requests_count_as_one_shape(mix):
    feed(mix, [shape(1000, cpu=f"{4000 + extra}m") for extra in range(40)])
    assert [sample.weight for sample in mix.samples] == [1]


def test_a_steady_profile_soon_stops_changing(mix):
    shapes = [shape(1000 * size) for size in range(1, 9)]
    assert feed(mix, shapes * 10) <= 7
    assert feed(mix, shapes * 500) == 0


def test_old_shapes_fade(mix):
    old, new = shape(1000), shape(2000)
    feed(mix, [old] * 20_000 + [new] * 8000)
    assert dict(mix.samples)[new] > 0.75


def test_endless_new_shapes_are_not_all_kept(mix):
    feed(mix, (shape(size) for size in range(1, 1600)))
    assert len(mix.samples) == 32
    assert len(SHAPES._known) < 800
