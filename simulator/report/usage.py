"""The bill of a simulation, counted by the controllers' own meter."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from controllers.usage.meter import Meter
from controllers.usage.payers import Payers
from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, Resource, moment
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.usage.record import Checkpoint
from pyroclast.usage.rows import Row, grouped
from simulator.cluster.world import World

KEYS = ("queue", "user", "model")


class Usage:
    def __init__(self, world: World, scheduler_names: Collection[str]) -> None:
        start = int(world.start)
        self._world = world
        self._payers = Payers()
        self._meter = Meter(self._payers, scheduler_names, Checkpoint(start, start))
        self._meter.ledger.periods.clear()  # only the total is reported
        kinds: tuple[Resource[Any], ...] = (QUEUES, NODES, JOBS, POD_GROUPS)
        for kind in (*kinds, RESOURCE_SLICES, RESOURCE_CLAIMS):
            world.subscribe(kind, self._other_changed)
        world.subscribe(PODS, self._pod_changed)

    def evicted(self, pod: Pod) -> None:
        self._meter.evicted(pod, int(self._world.now))

    def rows(self, end: float) -> list[Row]:
        """`end` is in seconds from the start."""
        self._meter.advance(int(self._world.start + end))
        return grouped(self._meter.charged, KEYS)

    def _other_changed(self, old: Object | None, new: Object | None) -> None:
        self._payers.changed(old, new, int(self._world.now))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        now = int(self._world.now)
        if new:
            self._meter.observe(new, now)
        elif old and not old.finished:
            # A real kubelet would have said that its containers ended just now.
            metadata = replace(old.metadata, deletion_timestamp=moment(now))
            self._meter.observe(replace(old, metadata=metadata), now, gone=True)
