"""In `soft` mode, a scheduler takes its own shard's nodes before any other."""

from scheduler.arrays import Rows, Scores
from scheduler.engine.state.nodes import NodeMemo, Nodes
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.shard import Shard

_ABOVE_ALL_SCORES = 1e8


class SoftShard:
    def __init__(self, nodes: Nodes, shard: Shard) -> None:
        self._memo = NodeMemo(nodes, float)
        self._shard = shard

    def score_shape(self, shape: Shape, rows: Rows) -> Scores:
        own = self._shard.nodes
        return self._memo.column("", lambda node: _ABOVE_ALL_SCORES * (node.key in own))[rows]
