"""Which Ascend NPU a slice goes on, and which node a pod that needs NPUs prefers."""

import numpy as np

from scheduler.arrays import Rows, Scores
from scheduler.devices.ascend.kind import Npus, npu_ledger
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.deviceshare.policies import Policy, Spread

_LINKED = 100
"""For a node on which a container's cards can all be linked. It outweighs the policy's score."""


class NpuScores:
    """`dense` knows only GPUs, so it stands for `binpack` here."""

    def __init__(self, cluster: Cluster, weight: float, *, spread: bool) -> None:
        ledger = npu_ledger(cluster.cards.config)
        self._policy = (Spread if spread else Policy)(cluster, weight, ledger)
        self.kind = Npus(ledger, self._policy)

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        if (request := shape.devices.get(self.kind)) is None or not request.containers:
            return None
        scores = self._policy.score_request(request, rows)
        ask = max(request.containers, key=lambda each: each.number)
        if ask.number > 1:
            fitting, networks = (
                self.kind.ledger.fitting(request, ask, rows),
                self.kind.networks[rows],
            )
            together = (networks[:, :, None] == networks[:, None, :]) & fitting[:, None, :]
            linked = together.sum(axis=2).max(axis=1) >= ask.number
            scores = scores + np.where(linked, _LINKED * self._policy.weight, 0)
        return scores
