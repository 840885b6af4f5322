"""The rules and scores for pods with resourceClaims that depend on more than one node."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyroclast.api import resource_claims, resource_slices
from pyroclast.api.meta import Resource
from pyroclast.api.pod import NodeSelector
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import EVERY_ROW, Mask, Rows, Scores
from scheduler.devices.dra.allocator.requests import requests_of
from scheduler.devices.dra.fit import COPIES, PREFERENCE
from scheduler.devices.dra.kind import ClaimedDevices
from scheduler.devices.dra.ledger import MOST_USERS
from scheduler.devices.dra.requests import Needs, Request
from scheduler.engine.protocols import Check, NodeHint
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo

KINDS: tuple[Resource[Any], ...] = (
    resource_slices.DEVICE_CLASSES,
    resource_slices.DEVICE_TAINT_RULES,
    resource_slices.RESOURCE_SLICES,
    resource_claims.CLAIM_TEMPLATES,
    resource_claims.RESOURCE_CLAIMS,
)

_PARTLY_USED, _FULL = 50, 100
"""Scores for a node's devices. They outweigh the spreading of `nodeorder`, but not affinity."""
_PREFERENCE_WEIGHT = 16
"""This makes an earlier entry of `firstAvailable` worth more than those."""
_ROOM_FOR_ALL = 10_000


class ClaimRules:
    def __init__(self, cluster: Cluster, kind: ClaimedDevices, node_rules: NodeHint) -> None:
        self._cluster = cluster
        self._kind = kind
        self._node_rules = node_rules
        self._selected = NodeMemo(cluster.nodes)

    def concerns(self, member: PodInfo) -> bool:
        request: Request | None = member.shape.devices.get(self._kind)
        return request is not None and (request.shares or self._kind.fit[request.own].spans_nodes())

    def check_pod(self, member: PodInfo) -> Iterator[Check]:
        kind, nodes = self._kind, self._cluster.nodes
        request: Request = member.shape.devices[kind]
        needs, nowhere = kind.unmet(request), np.zeros(nodes.size, np.bool_)
        if kind.fit[needs].error(self._allowed(member.shape), even_if_taken=False):
            yield Check("while one of its device selectors fails", nowhere)
        for key in (entry.shared for entry in request.entries if entry.shared):
            name, holding = key.partition("/")[2], kind.ledger.holding(key)
            if kind.ledger.is_full(key):
                yield Check(f"while {MOST_USERS} pods use ResourceClaim {name}", nowhere)
            if holding and holding.nodes:
                reach = self._reach(holding.nodes, holding.only_node)
                yield Check(f"out of reach of ResourceClaim {name}", reach)
        if needs != request.own:
            yield from map(Check._make, kind.check_needs(needs, EVERY_ROW))

    def blocks(self, member: PodInfo) -> Wait | None:
        if self._kind not in member.shape.devices:
            return None
        kind = self._kind
        request: Request = member.shape.devices[kind]
        if not (self.concerns(member) or kind.fit[request.own].given_up):
            return None
        allowed = self._allowed(member.shape)
        if wait := self._out_of_reach(request, allowed):
            return wait
        needs, correct = kind.unmet(request), (Remedy(Action.CHANGE_CLAIM),)
        if error := kind.fit[needs].error(allowed, even_if_taken=True):
            summary = f"Pod {member.pod.metadata.name} cannot run: {error.rstrip('.')}."
            return Wait(Cause.UNSUPPORTED, summary, remedies=correct)
        if request.shares and (why := kind.misfits.too_large(needs, allowed)):
            summary = f"It needs {why.needs}, and {why.but}, so it cannot fit on today's nodes."
            remedies = *why.remedies, Remedy(Action.ADD_NODES)
            return Wait(Cause.NEVER_FITS, summary, remedies=remedies)
        return None

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        """Fill the nodes whose devices are in use, so that whole nodes stay free."""
        request: Request | None = shape.devices.get(self._kind)
        if request is None:
            return None
        in_use = self._kind.totals.part_in_use(rows)
        scores = _PARTLY_USED * (in_use > 0) + _FULL * in_use
        claims = tuple([each.wanted for each in request.entries if each.wanted])
        if any(len(options) > 1 for options in requests_of(claims)):
            fit = self._kind.fit[Needs(claims, request.own.extended)]
            scores += _PREFERENCE_WEIGHT * fit.now[rows][:, PREFERENCE]
        return scores

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        """The first pod with a shared claim decides where the others go, so leave room for them."""
        kind, shape = self._kind, member.shape
        request: Request | None = shape.devices.get(kind)
        if not (request and request.shares and member.group) or kind.unmet(request) == request.own:
            return None
        keys = {entry.shared for entry in request.entries if entry.shared}
        asked: dict[str, int] = {}
        for other, pods in member.group.waiting_shapes.items():
            theirs: Request | None = other.devices.get(kind)
            if theirs and any(entry.shared in keys for entry in theirs.entries):
                for name, value in other.request.items():
                    asked[name] = asked.get(name, 0) + value * pods
        pods = max(1, member.group.waiting_shapes[shape])
        part = np.minimum(kind.fit[request.own].now[EVERY_ROW][:, COPIES] / pods, 1)
        for name, value in asked.items():
            part = np.minimum(part, self._cluster.nodes.free.get(name, 0) / value)
        scores: Scores = _ROOM_FOR_ALL * part
        return scores

    def _out_of_reach(self, request: Request, allowed: Mask) -> Wait | None:
        """For a claim that stays allocated, whichever pods end, where this pod cannot run."""
        for entry in request.entries if allowed.any() else ():
            use = self._kind.ledger.uses.get(entry.shared)
            if not (use and use.stored and use.stored.nodes) or use.users:
                continue
            if not (self._reach(use.stored.nodes, node := use.stored.only_node) & allowed).any():
                claim = Ref("ResourceClaim", entry.shared.partition("/")[2])
                summary = f"Its ResourceClaim {claim.name} is already allocated, with devices "
                summary += f"on node {node}" if node else "that only some nodes reach"
                remedies = (Remedy(Action.CORRECT, (claim,)),)
                return Wait(Cause.NEVER_FITS, f"{summary}, where it cannot run.", remedies=remedies)
        return None

    def _allowed(self, shape: Shape) -> Mask:
        """The nodes that could take such a pod if they were empty, its claims aside."""
        nodes = self._cluster.nodes
        allowed = nodes.present & self._node_rules.hint_nodes(shape)
        for name, value in shape.request.items():
            allowed &= nodes.allocatable.get(name, 0) >= value
        return allowed

    def _reach(self, selector: NodeSelector, only_node: str) -> Mask:
        """Nearly every allocation names one node, which needs no look at the others."""
        if only_node:
            nodes = self._cluster.nodes
            only: Mask = np.arange(nodes.size) == nodes.rows.get(only_node, -1)
            return only
        return self._selected.column(
            repr(selector), lambda node: selector.matches(node.key, node.metadata.labels)
        )
