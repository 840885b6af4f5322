"""Every node's GPUs, with their slices, their reservations and their stranded memory."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec

from dashboard.mirror import NODES, PODS
from dashboard.pages.card_views import CardView, NodeView, Tenant, claimed_view
from dashboard.pages.claims import Claimed, HeldCard, claimed_gpus
from dashboard.pages.paging import matches, page_of
from dashboard.rows import CARD_MEMORY, WHOLE_CARDS, NodeRow, PodRow
from dashboard.sight import Sight
from pyroclast.api.meta import Json, rfc3339, split_key
from pyroclast.api.scheduler_state import RESERVATIONS, RESERVED_IDLE_GPUS, StoredReservation
from pyroclast.gpus.annotations import MOST_GPUS, Gpu, Slice

_NODES_A_PAGE = 24
_RESERVATIONS_SHOWN = 50
_NO_CLAIMS = Claimed()
_SEVERAL_NODES = "(several nodes)"
_NODE_NEEDS = {"cpu": ("CPU", 100), "memory": ("memory", 128 * 2**20)}
"""With less than this left, a node is treated as too full for another pod."""


class Search(msgspec.Struct):
    namespace: str = ""
    q: str = ""
    only: Literal["", "free", "stranded", "claimed", "faulty"] = ""
    page: int = 1


@dataclass(frozen=True)
class _Context:
    complete: bool
    """Whether the viewer may list all pods. If not, free memory cannot be worked out."""
    smallest_wanted: int
    reserved_for: Mapping[tuple[str, str], list[str]]
    pods: Mapping[str, PodRow]
    """By UID, those with ResourceClaims."""


def cards(sight: Sight, search: Search) -> Json:
    nodes = sight.rows(NODES)
    complete = sight.may_list(PODS)
    pods = sight.rows_if_allowed(PODS, "" if complete else search.namespace) or []
    reservations = sight.scheduler_state(RESERVATIONS)
    claimed = claimed_gpus(sight, search.namespace)
    complete &= claimed.complete
    views = survey(nodes, pods, reservations or {}, claimed, complete=complete)
    words = search.q.lower().split()
    found = [
        view for view in views if _selected(view, search.only) and _matches_search(view, words)
    ]
    first_page = page_of(_reservation_rows(reservations or {}), 1, _RESERVATIONS_SHOWN)
    return page_of(found, search.page, _NODES_A_PAGE) | {
        "complete": complete,
        "slicesHidden": claimed.hidden,
        "totals": totals(views),
        "claims": None if reservations is None else first_page,
        "reservedIdle": sight.scheduler_state(RESERVED_IDLE_GPUS) or None,
    }


def survey(
    nodes: list[NodeRow],
    pods: list[PodRow],
    reservations: Mapping[str, StoredReservation],
    claimed: Claimed = _NO_CLAIMS,
    *,
    complete: bool,
) -> list[NodeView]:
    """The nodes that have GPUs, sorted by name."""
    reserved_for = defaultdict(list)
    for group, reservation in reservations.items():
        for name, ids in reservation.nodes.items():
            for card in ids:
                reserved_for[name, card.partition("#")[0]].append(group)  # or one of its capacities
    largest = max((card.memory for node in nodes for card in node.cards), default=0)
    # Ignore pods too large for any GPU: they would make all leftover memory look stranded.
    smallest = min((p.wants for p in pods if p.wants is not None and p.wants <= largest), default=0)
    context = _Context(complete, smallest, reserved_for, {p.uid: p for p in pods if p.has_claims})
    pods_by_node = defaultdict(list)
    for pod in pods:
        if pod.holds:
            pods_by_node[pod.node].append(pod)
    views = [
        _node(node, pods_by_node[node.name], claimed.by_node.get(node.name, []), context)
        for node in sorted(nodes, key=lambda node: node.name)
        if node.cards
        or node.problem
        or node.offers.get(WHOLE_CARDS)
        or node.name in claimed.by_node
    ]
    if remote := claimed.by_node.get(""):
        views.append(NodeView(_SEVERAL_NODES, "", "", _claimed(remote, "", "", context)))
    return views


def totals(views: list[NodeView]) -> Json:
    every = [card for view in views for card in view.cards]
    stranded: Counter[str] = Counter()
    for card in every:
        if card.stranded:
            stranded[card.stranded] += card.free
    return {
        "nodes": len(views),
        "cards": len(every),
        "unhealthy": sum(not card.healthy and not card.cordon for card in every),
        "cordoned": sum(bool(card.cordon) for card in every),
        "idle": sum(card.healthy and not card.tenants for card in every),
        CARD_MEMORY: sum(card.memory for card in every if card.healthy),
        "free": sum(card.free for card in every),
        "stranded": stranded.most_common(),
    }


def _node(node: NodeRow, pods: list[PodRow], held: list[HeldCard], context: _Context) -> NodeView:
    tenants = defaultdict(list)
    sizes = {card.uuid: card.memory for card in node.cards}
    for pod in pods:
        for part in pod.slices:
            memory = part.memory or sizes.get(part.uuid, 0) * (part.cores == 100)  # gpu-number
            tenants[part.uuid].append(_tenant(pod, part._replace(memory=memory)))
    now = time.time()
    window = next((each for each in node.maintenance if each.end > now), None)
    closed = node.closed or ("under maintenance" if window and window.start <= now else "")
    blocked = f"the node is {closed}" if closed else _why_node_is_full(node, pods)
    views = []
    for card in node.cards:
        reservations = context.reserved_for.get((node.name, card.uuid), [])
        view = CardView(
            card.uuid, card.model, card.memory, card.healthy, tenants[card.uuid], reservations
        )
        if cordon := node.cordons.get(card.uuid):
            view.cordon = ": ".join(filter(None, (cordon.state, cordon.reason)))
        if context.complete and card.healthy:
            view.free = max(0, card.memory - sum(each.memory for each in view.tenants))
        if view.free and not reservations:
            view.stranded = blocked or _why_gpu_is_unusable(card, view, context.smallest_wanted)
        views.append(view)
    planned = (
        f"Maintenance from {rfc3339(window.start)} until {rfc3339(window.end)}" if window else ""
    )
    views = (views or _unshared(node, pods)) + _claimed(held, node.name, blocked, context)
    return NodeView(node.name, closed, node.problem, views, planned)


def _claimed(held: list[HeldCard], node: str, blocked: str, context: _Context) -> list[CardView]:
    views = [
        claimed_view(each, node, context.pods, context.reserved_for, complete=context.complete)
        for each in held
    ]
    for view in views:
        view.stranded = blocked if view.free and not view.claims else ""
    return views


def _unshared(node: NodeRow, pods: list[PodRow]) -> list[CardView]:
    """Which pods share a time-sliced GPU is not known, so they are shown side by side."""
    each = min(node.replicas, MOST_GPUS)
    count = min(-(-node.offers.get(WHOLE_CARDS, 0) // node.replicas), MOST_GPUS)
    holders = [
        _tenant(pod, Slice("", 0, 100 // each))
        for pod in pods
        for _ in range(min(pod.holds[WHOLE_CARDS], count * each))
    ]
    return [
        CardView("", node.model, 0, True, holders[at * each : (at + 1) * each], [])
        for at in range(count)
    ]


def _tenant(pod: PodRow, part: Slice) -> Tenant:
    owner = pod.namespace, pod.name, pod.job, pod.group
    return Tenant(*owner, part.memory, part.cores, part.instance)


def _why_node_is_full(node: NodeRow, pods: list[PodRow]) -> str:
    for resource, (word, least) in _NODE_NEEDS.items():
        if node.offers.get(resource, 0) - sum(pod.holds[resource] for pod in pods) < least:
            return f"the node has no {word} left"
    return "the node takes no more pods" if len(pods) >= node.offers.get("pods", 0) else ""


def _why_gpu_is_unusable(card: Gpu, view: CardView, smallest_wanted: int) -> str:
    if sum(each.cores for each in view.tenants) >= 100:
        return "its cores are all taken"
    if len(view.tenants) >= card.slots:
        return "its slots are all taken"
    if view.tenants and view.free < smallest_wanted:
        return "too small for any waiting pod"
    return ""


def _selected(view: NodeView, only: str) -> bool:
    match only:
        case "free":
            return not view.closed and any(map(_has_free_capacity, view.cards))
        case "stranded":
            return any(card.stranded for card in view.cards)
        case "claimed":
            return any(card.claims for card in view.cards)
        case "faulty":
            return bool(view.closed or view.problem) or not all(c.healthy for c in view.cards)
    return True


def _has_free_capacity(card: CardView) -> bool:
    spare = card.free > 0 if card.memory else card.healthy and not card.tenants
    return spare and not card.stranded and not card.claims


def _matches_search(view: NodeView, words: list[str]) -> bool:
    if not words:
        return True
    pods = (f"{each.namespace}/{each.pod}" for card in view.cards for each in card.tenants)
    return matches(words, view.name, *(f"{card.id} {card.model}" for card in view.cards), *pods)


def _reservation_rows(reservations: Mapping[str, StoredReservation]) -> list[Json]:
    return [
        dict(zip(("namespace", "name"), split_key(key), strict=True))
        | {
            "purpose": reservation.purpose,
            "nodes": sorted(reservation.nodes),
            "cards": sum(len(set(ids)) for ids in reservation.nodes.values()),
        }
        for key, reservation in sorted(reservations.items())
    ]
