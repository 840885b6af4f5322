"""A longest wait: the earliest deadline goes first, and gets a reservation when it passes."""

import math

from pyroclast.api.duration import DurationError, parse_duration
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, Rank

_WAITING_TIME = "sla-waiting-time"


class ServiceLevel(Plugin):
    """Serves first the group whose waiting time runs out first, and gives it a reservation when it
    does.

    Arguments:
        sla-waiting-time: The waiting time. A group's annotation `volcano.sh/sla-waiting-time` or
            `sla-waiting-time` overrides it.
    """

    stable_ranks = True

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._default = arguments.duration(_WAITING_TIME, 0) or None

    def patience(self, group: PodGroupInfo) -> float | None:
        annotations = group.podgroup.metadata.annotations if group.podgroup else {}
        text = annotations.get(f"volcano.sh/{_WAITING_TIME}", annotations.get(_WAITING_TIME, ""))
        try:
            seconds = parse_duration(text)
        except DurationError:
            return self._default
        return seconds if seconds > 0 else self._default

    def rank_group(self, group: PodGroupInfo) -> Rank:
        seconds = self.patience(group)
        if seconds is None or group.podgroup is None:
            return (math.inf,)
        return (group.podgroup.metadata.created + seconds,)
