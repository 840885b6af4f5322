"""The first page: backlog and use over time, and the commonest reasons for waiting."""

import heapq
from collections import Counter
from operator import attrgetter
from typing import Literal

import msgspec

from dashboard import history
from dashboard.history import History, Sample
from dashboard.mirror import CLAIMS, GROUPS, NODES, PODS, SLICES
from dashboard.pages.claims import ClaimedUse, claimed_use
from dashboard.pages.why import is_permanent
from dashboard.rows import WorkRow
from dashboard.sight import Sight
from pyroclast.api.meta import Json

_LONGEST_SHOWN = 6
_CLAIMED_GPUS = "claimed-gpus"


class Scope(msgspec.Struct):
    namespace: str = ""
    span: Literal["15m", "2h", "24h"] = "15m"


def overview(sight: Sight, past: History, scope: Scope, now: float) -> Json:
    namespace = scope.namespace
    groups = sight.rows(GROUPS, namespace)
    pods = sight.rows_if_allowed(PODS, namespace)
    nodes = sight.rows_if_allowed(NODES)
    samples = past.samples(scope.span, now)
    points = [
        point(each, namespace, pods=pods is not None, nodes=nodes is not None) for each in samples
    ]
    current: Json = {
        "at": now,
        "groups": history.backlog(groups),
        "use": None if pods is None else history.use(pods),
        "capacity": None if nodes is None else history.capacity(nodes),
    }
    slices = sight.rows_if_served(SLICES)
    if slices and (claims := sight.rows_if_served(CLAIMS, namespace)) is not None:
        _add_claimed(current, claimed_use(slices, claims), namespace)
        for shown, each in zip(points, samples, strict=True):
            _add_claimed(shown, each.claimed, namespace)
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


def _add_claimed(shown: Json, claimed: ClaimedUse | None, namespace: str) -> None:
    if claimed and claimed.gpus:
        figures = {"use": round(claimed.held.get(namespace, 0), 2), "capacity": claimed.gpus}
        shown |= {
            k: shown[k] | {_CLAIMED_GPUS: v} for k, v in figures.items() if shown[k] is not None
        }


def reasons(waiting: list[WorkRow]) -> list[Json]:
    counts = Counter(group.reason for group in waiting if group.reason)
    return [
        {"reason": reason, "count": count, "standing": is_permanent(reason)}
        for reason, count in sorted(counts.items(), key=lambda each: (-each[1], each[0]))
    ]
