"""Random maintenance, cordons and quarantines, for the seeded histories.

They have a generator of their own, so that a seed's other happenings stay what they are.
"""

from random import Random

from pyroclast.api.cordons import CORDONED_GPUS, QUARANTINED
from pyroclast.api.core import NODES
from sandbox.nodes.builder import card_id


class Outages:
    def __init__(self, seed, world):
        self.rng, self.world = Random(f"outages {seed}"), world
        self.odds = self.rng.choice([0, 0.1, 0.3])

    def perhaps(self, *, starts=(0, 20, 60, 320), lengths=(15, 100)):
        """Begin or end one on some node."""
        rng, world = self.rng, self.world
        if rng.random() >= self.odds or not world.objects[NODES]:
            return
        name, what = rng.choice(sorted(world.objects[NODES])), rng.randrange(7)
        if what < 3:
            start = world.elapsed + rng.choice(starts)
            world.maintain(name, (start, start + rng.choice(lengths)))
        elif what < 5:
            world.annotate_node(name, {CORDONED_GPUS: card_id(name, rng.randrange(2))})
        elif what == 5:
            world.annotate_node(name, {QUARANTINED: "Jobs failed"})
        else:
            world.annotate_node(name, {CORDONED_GPUS: "", QUARANTINED: ""})
            world.maintain(name)
