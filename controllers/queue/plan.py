"""What a Queue should look like, given its parent, its groups and its next Command."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyroclast.api import names
from pyroclast.api.command import CLOSE_QUEUE, OPEN_QUEUE, Command
from pyroclast.api.meta import Json
from pyroclast.api.podgroup import GroupPhase
from pyroclast.api.queue import Queue, QueueState

CLOSED_BY_PARENT = "volcano.sh/closed-by-parent"
BUILT_IN: dict[str, Json] = {
    names.ROOT_QUEUE: {"weight": 1, "reclaimable": False},
    names.DEFAULT_QUEUE: {"weight": 1, "reclaimable": True, "parent": names.ROOT_QUEUE},
}
_SHUT = (QueueState.CLOSING, QueueState.CLOSED)


@dataclass(frozen=True)
class Observed:
    queue: Queue
    parent: Queue | None
    counts: Mapping[str, int]
    """Its groups, by phase."""
    command: Command | None = None


@dataclass(frozen=True)
class Plan:
    """To be carried out in this order, so that a crash never loses why a queue is closed."""

    annotations: Json
    status: Json
    refusal: str
    """Why the Command has no effect, if it has none."""
    spec: Json
    """Last, since admission may refuse it."""


def plan(observed: Observed) -> Plan:
    queue, parent = observed.queue, observed.parent
    action = observed.command.action if observed.command else None
    parent_shut = parent is not None and parent.state in _SHUT
    refusal = _refusal(queue, action, parent_shut) if action is not None else ""
    marked = queue.metadata.annotations.get(CLOSED_BY_PARENT) == "true"
    was_shut = queue.state in _SHUT

    if action == CLOSE_QUEUE and not refusal:
        shut, mark = True, False
    elif parent_shut:
        shut, mark = True, marked or not was_shut
    else:
        # The annotation is removed one pass after the queue reopens.
        shut = was_shut and not marked and action != OPEN_QUEUE
        mark = marked and was_shut

    return Plan(
        annotations={CLOSED_BY_PARENT: "true" if mark else None} if mark != marked else {},
        status=_status(queue, shut, observed.counts),
        refusal=refusal,
        spec={"parent": queue.parent} if queue.parent and not queue.spec.parent else {},
    )


def _refusal(queue: Queue, action: str, parent_shut: bool) -> str:
    if action not in (OPEN_QUEUE, CLOSE_QUEUE):
        return f"A Queue takes only the actions {OPEN_QUEUE} and {CLOSE_QUEUE}"
    if action == CLOSE_QUEUE and queue.parent is None:
        return "The root queue cannot be closed"
    if action == OPEN_QUEUE and parent_shut:
        return f"Cannot open while its parent {queue.parent} is closed; open that first"
    return ""


def _status(queue: Queue, shut: bool, counts: Mapping[str, int]) -> Json:
    state = QueueState.OPEN
    if shut:
        state = QueueState.CLOSING if any(counts.values()) else QueueState.CLOSED
    wanted = {"state": state} | {phase.lower(): counts.get(phase, 0) for phase in GroupPhase}
    return {name: value for name, value in wanted.items() if getattr(queue.status, name) != value}
