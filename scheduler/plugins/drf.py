"""Dominant resource fairness: whoever holds the smallest share of anything goes first."""

from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.engine.cluster import Cluster
from scheduler.engine.protocols import Plugin
from scheduler.engine.work import Group, Rank


def dominant_share(used: Amounts, of: Amounts) -> float:
    shares = (value / of[name] for name, value in used.items() if name != "pods" and of.get(name))
    return max(shares, default=0.0)


class DominantResourceFairness(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)

    def rank_group(self, group: Group) -> Rank:
        return (dominant_share(group.used, self.cluster.capacity()) if group.placed else 0.0,)
