"""What is remembered about a node's GPUs must equal what is worked out afresh."""

import random

import numpy as np
import pytest

from scheduler.arrays import one_row
from scheduler.plugins.deviceshare import node_fragmentation
from tests.e2e.harness.builders import vgpu
from tests.scheduler.plugins.test_deviceshare import policy_of
from tests.scheduler.world import World

ASKS = [vgpu(3000), vgpu(percent=40, cores=30), vgpu(5000, cards=2)]
NODES = 6


@pytest.mark.parametrize("states_kept", [4, 8192])
def test_scores_and_fitting_gpus_follow_every_change(states_kept, monkeypatch):
    monkeypatch.setattr(node_fragmentation, "_STATES_KEPT", states_kept)
    dice, world = random.Random(states_kept), World()
    world.nodes(NODES, cpu=8, cards=4)
    for at, limits in enumerate(ASKS):
        world.job(f"job{at}", cpu=at + 1, limits=limits)
    cluster, policy = world.run().engine.cluster, policy_of(world)
    ledger, shapes = cluster.cards, [each.shape for each in cluster.members.values()]
    shape, row, taken = shapes[0], 0, []
    for _ in range(200):
        if dice.random() < 0.2:
            shape, row = dice.choice(shapes), dice.randrange(NODES)
        pod, ask, roll = shape.cards, shape.cards.containers[0], dice.random()
        fitting = ledger.fitting_on(pod, ask, row)
        assert fitting == np.flatnonzero(ledger.fitting(pod, ask, one_row(row))[0]).tolist()
        afresh = policy.score_shape(shape, np.arange(NODES))[row]
        assert policy.score_shape(shape, one_row(row)) == pytest.approx(afresh, abs=2e-3)
        assert len(policy._current()[1]._together) <= states_kept
        if roll < 0.05 and not taken:
            world.node(f"node-{row}", cpu=8, cards=4, card_memory=dice.choice([9000, 30000]))
        elif roll < 0.5 and len(fitting) >= ask.number:
            slices = [ledger.slice_of(row, at, ask) for at in dice.sample(fitting, ask.number)]
            ledger.take(row, slices, (), 1)
            taken.append((row, slices))
        elif taken:
            ledger.take(*taken.pop(dice.randrange(len(taken))), (), -1)
