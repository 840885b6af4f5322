"""The first page: backlog and use over time, and the commonest reasons for waiting."""

import heapq
from collections import Counter
from operator import attrgetter
from typing import Literal

import msgspec

from dashboard import history
from dashboard.history import History, Sample
from dashboard.mirror import GROUPS, NODES, PODS
from dashboard.pages.why import is_permanent
from dashboard.rows import WorkRow
from dashboard.sight import Sight
from pyroclast.api.meta import Json

_LONGEST_SHOWN = 6


class Scope(msgspec.Struct):
    namespace: str = ""
    span: Literal["15m", "2h", "24h"] = "15m"


def overview(sight: Sight, past: History, scope: Scope, now: float) -> Json:
    namespace = scope.namespace
    groups = sight.rows(GROUPS, namespace)
    pods = sight.rows_if_allowed(PODS, namespace)
    nodes = sight.rows_if_allowed(NODES)
    points = [
        point(each, namespace, pods=pods is not None, nodes=nodes is not None)
        for each in past.samples(scope.span, now)
    ]
    current = {
        "at": now,
        "groups": history.backlog(groups),
        "use": None if pods is None else history.use(pods),
        "capacity": None if nodes is None else history.capacity(nodes),
    }
    waiting = [group for group in groups if group.waiting]
    return {
        "points": [*points, current],
        "step": history.SPANS[scope.span],
        "reasons": reasons(waiting),
        "unbound": None if pods is None else sum(pod.unbound for pod in pods if pod.group),
        "longest": heapq.nsmallest(_LONGEST_SHOWN, waiting, key=attrgetter("created", "name")),
    }


def point(sample: Sample, namespace: str, *, pods: bool, nodes: bool) -> Json:
    """The part of a sample that comes from kinds which the viewer may list."""
    return {
        "at": sample.at,
        "groups": history.figures(sample.groups, namespace),
        "use": history.figures(sample.use, namespace) if pods else None,
        "capacity": sample.capacity if nodes else None,
    }


def reasons(waiting: list[WorkRow]) -> list[Json]:
    counts = Counter(group.reason for group in waiting if group.reason)
    return [
        {"reason": reason, "count": count, "standing": is_permanent(reason)}
        for reason, count in sorted(counts.items(), key=lambda each: (-each[1], each[0]))
    ]
