"""Tells the engine of the cluster's autoscalers, and starts the writes that it wants for them."""

import asyncio
from collections.abc import Callable

from pyroclast.api.autoscalers import NODE_POOLS, STATUS_CONFIG_MAP, nodes_left
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.process.runtime import Runtime
from scheduler.engine.autoscaling.review import Wanted
from scheduler.engine.loop import Engine
from scheduler.runtime.autoscaling.kept_nodes import KeptNodes
from scheduler.runtime.autoscaling.placeholders import Placeholders
from scheduler.runtime.autoscaling.requests import Requests

_LONGEST_LABEL = 63


class Autoscalers:
    def __init__(self, runtime: Runtime, shard: str, changed: Callable[[], None]) -> None:
        """`shard` tells this scheduler's objects from others'. `changed` causes a step."""
        owner = shard[:_LONGEST_LABEL].rstrip("-.")
        selector = f"metadata.name={STATUS_CONFIG_MAP}"
        self._statuses = runtime.informer(CONFIG_MAPS, fieldSelector=selector)
        self._pools = runtime.informer(NODE_POOLS)
        self._changed = changed
        self._nodes_left: float | None = None
        self._told: tuple[Engine, float | None] | None = None
        self._shown: Wanted | None = None
        self._first_review = asyncio.Event()
        self._placeholders = Placeholders(runtime, owner)
        self._kept_nodes = KeptNodes(runtime, owner)
        self._requests = Requests(runtime, owner)
        self._statuses.subscribe(self._read)
        self._pools.subscribe(self._read)

    async def run(self) -> None:
        """What an earlier leader made is left alone until the engine has reviewed the backlog."""
        await self._first_review.wait()
        async with asyncio.TaskGroup() as tasks:
            for each in (self._placeholders, self._kept_nodes, self._requests):
                tasks.create_task(each.run())

    def before_step(self, engine: Engine, now: float) -> None:
        if self._told != (engine, self._nodes_left):
            self._told = engine, self._nodes_left
            engine.use_autoscaler(self._nodes_left, now)

    def after_step(self, engine: Engine) -> None:
        if (wanted := engine.parts.autoscaling.wanted) and wanted is not self._shown:
            self._shown = wanted
            self._placeholders.want(wanted.placeholders)
            self._kept_nodes.want(wanted.kept_nodes)
            self._requests.want(wanted.requests)
            self._first_review.set()

    def _read(self, *_: object) -> None:
        self._nodes_left = nodes_left(self._statuses.objects.values(), self._pools.objects.values())
        self._changed()
