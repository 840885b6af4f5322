"""Annotates the nodes that an autoscaler must not remove, and takes that back afterwards."""

import contextlib

from pyroclast.api.autoscalers import NO_SCALE_DOWN
from pyroclast.api.core import NODES, Node
from pyroclast.kube.errors import NotFoundError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

KEPT_BY = "pyroclast.io/kept-by"
"""The name of the scheduler that has set the annotations. Without it, they are somebody else's."""
ADDED = "pyroclast.io/kept-with"
"""Which of them it has set, separated by commas."""


class KeptNodes:
    def __init__(self, runtime: Runtime, owner: str) -> None:
        self._client = runtime.client
        self._owner = owner
        self._nodes = runtime.informer(NODES)
        self._by_keeper = self._nodes.index(_keeper)
        self._wanted: frozenset[str] = frozenset()
        self._work = WorkQueue("kept-nodes")

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=4)

    def want(self, nodes: frozenset[str]) -> None:
        self._wanted = nodes
        for name in nodes ^ {node.key for node in self._by_keeper[self._owner]}:
            self._work.add(name)

    async def _reconcile(self, name: str) -> None:
        if (node := self._nodes.get(name)) is None:
            return
        have, change = node.metadata.annotations, dict[str, str | None]()
        if name in self._wanted and _keeper(node) is None:
            if added := [key for key in NO_SCALE_DOWN if key not in have]:
                change = dict.fromkeys(added, "true")
                change |= {KEPT_BY: self._owner, ADDED: ",".join(added)}
        elif name not in self._wanted and _keeper(node) == self._owner:
            added = [key for key in NO_SCALE_DOWN if key in have.get(ADDED, "").split(",")]
            change = dict.fromkeys((*added, KEPT_BY, ADDED))
        if change:
            with contextlib.suppress(NotFoundError):
                body = {"metadata": {"annotations": change}}
                self._nodes.remember(await self._client.patch(NODES, node, body, unchanged=True))
                self._work.add(name)  # `want` may have changed its mind meanwhile


def _keeper(node: Node) -> str | None:
    return node.metadata.annotations.get(KEPT_BY)
