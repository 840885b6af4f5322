"""Backlog and use over time, kept in memory by namespace so that each viewer gets only theirs."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dashboard.mirror import CLAIMS, GROUPS, JOBS, NODES, PODS, QUEUES, SLICES, Kind, Mirror
from dashboard.pages.claims import ClaimedUse, claimed_use
from dashboard.rows import NodeRow, PodRow, WorkRow
from pyroclast.api.podgroup import GroupPhase
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.kube.errors import KubeError

log = logging.getLogger(__name__)

SPANS = {"15m": 5, "2h": 40, "24h": 480}
"""Each span, and the seconds between its points."""
_POINTS = 180
_WATCHED: tuple[Kind[Any], ...] = (QUEUES, NODES, GROUPS, JOBS, PODS)
Owned = TypeVar("Owned", WorkRow, PodRow)

Tally = dict[str, Amounts]
"""Figures by namespace. The key "" holds the total, and exists only if all are watched."""


@dataclass(frozen=True)
class Sample:
    at: float
    groups: Tally
    use: Tally
    capacity: Amounts | None
    claimed: ClaimedUse | None = None


def backlog(groups: Iterable[WorkRow]) -> Amounts:
    states = Counter("waiting" if group.waiting else group.phase for group in groups)
    return {"waiting": states["waiting"], "running": states[GroupPhase.RUNNING]}


def use(pods: Iterable[PodRow]) -> Amounts:
    total: Amounts = {}
    for pod in pods:
        add_amounts(total, pod.holds)
    return total


def capacity(nodes: Iterable[NodeRow]) -> Amounts:
    total: Amounts = {}
    for node in nodes:
        add_amounts(total, node.offers)
    return total


def sample(
    at: float,
    groups: Mapping[str, list[WorkRow]],
    pods: Mapping[str, list[PodRow]],
    nodes: list[NodeRow] | None,
    claimed: ClaimedUse | None = None,
) -> Sample:
    """`groups` and `pods` are as `Mirror.watched` gives them."""
    return Sample(
        at,
        {namespace: backlog(rows) for namespace, rows in _by_namespace(groups).items()},
        {namespace: use(rows) for namespace, rows in _by_namespace(pods).items()},
        None if nodes is None else capacity(nodes),
        claimed,
    )


def figures(tally: Tally, namespace: str) -> Amounts | None:
    """A namespace's figures, or None if it was not being watched at the time."""
    return tally.get(namespace, {} if "" in tally else None)


def _by_namespace(watched: Mapping[str, list[Owned]]) -> dict[str, list[Owned]]:
    split = defaultdict(list)
    for row in watched.get("", ()):
        split[row.namespace].append(row)
    return {**split, **watched}


def _claimed(mirror: Mirror) -> ClaimedUse | None:
    """Claims are watched only once there is a slice."""
    rows: list[Any] = []
    for kind in (SLICES, CLAIMS):
        if (served := mirror.as_served(kind)) is None:
            return None
        mirror.watch(served, "")
        if (found := mirror.watched(served).get("")) is None or (kind is SLICES and not found):
            return None
        rows.append(found)
    return claimed_use(*rows)


class History:
    def __init__(self) -> None:
        self._spans = {span: deque[Sample](maxlen=_POINTS) for span in SPANS}

    def add(self, new: Sample) -> None:
        for span, step in SPANS.items():
            kept = self._spans[span]
            if not kept or new.at // step > kept[-1].at // step:
                kept.append(new)

    def samples(self, span: str, now: float) -> list[Sample]:
        earliest = now - SPANS[span] * _POINTS
        return [each for each in self._spans[span].copy() if each.at >= earliest]

    def record_from(self, mirror: Mirror) -> None:
        threading.Thread(target=self._record, args=(mirror,), name="history", daemon=True).start()

    def _record(self, mirror: Mirror) -> None:
        step = min(SPANS.values())
        while True:
            try:
                for kind in _WATCHED:
                    mirror.watch(kind, "")
                claimed = _claimed(mirror)
            except KubeError as error:  # no sample: the chart shows a gap
                log.warning("cannot reach the cluster", extra={"error": str(error)})
            else:
                nodes = mirror.watched(NODES).get("")
                groups, pods = mirror.watched(GROUPS), mirror.watched(PODS)
                self.add(sample(time.time(), groups, pods, nodes, claimed))
            time.sleep(step - time.time() % step + 0.1)
