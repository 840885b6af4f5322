"""A scheduler plugin that keeps pods off one node, and raises an exception when it is told to.

The soak's schedulers load it through an entry point. Each file `METHOD-N` in the folder that the
argument `orders` names makes that method raise once.
"""

import contextlib
from pathlib import Path

import numpy as np

from scheduler.engine.protocols import Check, Plugin
from tests.faults.scheduling import FORBIDDEN_NODE

METHODS = (
    *("check_shape", "score_shape", "check_pod", "score_pod", "refusal", "prepare", "spares"),
    *("rank_group", "rank_pod", "rank_queue", "track", "learn", "record"),
)


class InjectedError(Exception):
    pass


class Faulty(Plugin):
    stable_ranks = True

    def __init__(self, cluster, arguments):
        super().__init__(cluster, arguments)
        self._orders = Path(arguments.text("orders", ""))
        arguments.number("version", 0)

    def check_shape(self, shape, rows):
        self._obey("check_shape")
        allowed = np.array([name != FORBIDDEN_NODE for name in self.cluster.nodes.names], bool)
        return [Check("that are forbidden", allowed[rows], fixed=True)]

    def concerns(self, member):
        return any(self._orders.glob("check_pod-*"))

    def check_pod(self, member):
        return self._obey("check_pod", ())

    def score_shape(self, shape, rows):
        return self._obey("score_shape")

    def score_pod(self, member, feasible):
        return self._obey("score_pod")

    def refusal(self, group, batch):
        return self._obey("refusal")

    def prepare(self, member):
        return self._obey("prepare", ())

    def spares(self, victims):
        return self._obey("spares", False)

    def rank_group(self, group):
        return self._obey("rank_group", ())

    def rank_pod(self, member):
        return self._obey("rank_pod", ())

    def rank_queue(self, queue):
        return self._obey("rank_queue", ())

    def track(self, member, sign):
        self._obey("track")

    def learn(self, member):
        self._obey("learn")

    def record(self):
        return self._obey("record")

    def _obey(self, method, result=None):
        for order in self._orders.glob(f"{method}-*"):
            with contextlib.suppress(FileNotFoundError):  # the other scheduler took it
                order.unlink()
                raise InjectedError(method)
        return result
