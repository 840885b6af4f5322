"""How many GPUs come through dynamic resource allocation, and how many of them claims hold."""

from collections import Counter

from pyroclast.api.core import NODES
from pyroclast.api.meta import Object
from pyroclast.api.resource_claims import RESOURCE_CLAIMS, ResourceClaim
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.api.wording import ONE_GPU
from pyroclast.gpus.claimed_cards import Card, Cards, cards_in
from scheduler.devices.dra.holdings import allocated, class_resource
from scheduler.engine.state.cluster import Cluster
from simulator.cluster.world import World

CLAIMED_GPUS = "claimed GPUs"
"""Their name as a resource in a result."""


class ClaimedGpuUse:
    """Amounts are in millionths of a GPU. Only schedulable nodes count."""

    def __init__(self, world: World, cluster: Cluster) -> None:
        self.charged_as: set[str] = set()
        """The resources by which queues were charged for these GPUs."""
        self._world = world
        self._cluster = cluster
        self._cards: Cards | None = None
        self._size: Counter[str] = Counter()
        self._taken: Counter[str] = Counter()
        """These two are by node."""
        world.subscribe(NODES, self._outdate)
        world.subscribe(RESOURCE_SLICES, self._outdate)
        world.subscribe(RESOURCE_CLAIMS, self._claim_changed)

    def number(self) -> int:
        """On all nodes, schedulable or not."""
        nodes = self._world.all(NODES)
        return sum(not card.node or card.node in nodes for card in self._published())

    def shares(self) -> tuple[float, float] | None:
        """The share that is in use, and the share that is free on partly used nodes."""
        if self._cards is None:
            self._recount()
        if not (total := self._size.total()):
            return None
        left = (self._size[node] - taken for node, taken in self._taken.items() if taken and node)
        # Equal parts are rounded down, which leaves a few millionths of a full GPU.
        fragments = sum(each for each in left if each > ONE_GPU // 1000)
        return min(1.0, self._taken.total() / total), fragments / total

    def served_names(self) -> set[str]:
        """The extended resources that only stand for these GPUs, as no node advertises them."""
        classes = self._world.all(DEVICE_CLASSES).values()
        gpus = (each for each in classes if class_resource(each.key) in self.charged_as)
        advertised = (node.status.allocatable for node in self._world.all(NODES).values())
        return {each.spec.extended_resource_name for each in gpus}.difference(*advertised)

    def _published(self) -> list[Card]:
        return cards_in(self._world.all(RESOURCE_SLICES).values())

    def _outdate(self, old: Object | None, new: Object | None) -> None:
        self._cards = None

    def _recount(self) -> None:
        nodes = self._cluster.nodes
        usable = [
            card
            for card in self._published()
            if not card.node
            or (card.node in nodes.rows and nodes.schedulable[nodes.rows[card.node]])
        ]
        self._cards, self._size, self._taken = Cards(usable), Counter(), Counter()
        for card in usable:
            self._size[card.node] += ONE_GPU
        for claim in self._world.all(RESOURCE_CLAIMS).values():
            self._claim_changed(None, claim)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for claim, sign in ((old, -1), (new, 1)):
            if self._cards and claim and (allocation := claim.status.allocation):
                for card, holder in self._cards.held_by(claim):
                    self._taken[card.node] += sign * round(holder.part * ONE_GPU)
                    self.charged_as.update(allocated(claim, allocation).charge)
