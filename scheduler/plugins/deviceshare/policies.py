"""Which GPU a slice goes on. A node scores as well as the GPUs that it would give."""

import numpy as np

from scheduler.arrays import Rows, Scores, one_row
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest, ContainerRequest
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.deviceshare.dense import Dense


class Policy:
    """Volcano's `binpack`."""

    def __init__(self, cluster: Cluster, weight: float, ledger: GpuLedger | None = None) -> None:
        self.ledger = ledger or cluster.cards
        self.weight = weight

    def score_cards(self, shape: Shape, ask: ContainerRequest, row: int) -> list[float]:
        scores: list[float] = self.gpu_scores(ask, one_row(row))[0].tolist()
        return scores

    def gpu_scores(self, ask: ContainerRequest, rows: Rows) -> Scores:
        """From 0 to 100: how full the GPU's memory would be."""
        ledger = self.ledger
        left = ledger.free_memory[rows] - ledger.need(ask, rows)
        return 100 - 100 * left / np.maximum(ledger.memory[rows], 1)

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        pod = shape.cards
        if pod is None or not pod.containers:
            return None
        return self.score_request(pod, rows)

    def score_request(self, pod: CardRequest, rows: Rows) -> Scores:
        ask = pod.containers[0]
        scores = self.gpu_scores(ask, rows) * self.ledger.fitting(pod, ask, rows)
        best: Scores = np.sort(scores, axis=1)[:, -ask.number :].mean(axis=1)
        return best * self.weight


class Spread(Policy):
    def gpu_scores(self, ask: ContainerRequest, rows: Rows) -> Scores:
        return 100 / (1 + self.ledger.tenants[rows])


POLICIES: dict[str, type[Policy | Dense]] = {"dense": Dense, "binpack": Policy, "spread": Spread}
"""By `deviceshare.SchedulePolicy`. The first is the default."""
