"""The queue tree: what each queue uses, deserves and may hold, and who is borrowing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec

from dashboard.mirror import GROUPS, NODES, QUEUES
from dashboard.pages import line, scheduler
from dashboard.rows import NodeRow, readable_amounts
from dashboard.sight import Sight
from pyroclast.api.command import COMMANDS
from pyroclast.api.meta import Json
from pyroclast.api.policy_rows import own_rows
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.questions import Question
from pyroclast.api.queue import Queue
from pyroclast.api.scheduler_state import SHARES
from pyroclast.kube.submitting import command_namespace

_SHOWN_IF_LIMITED = ("pods", "ephemeral-storage")


class Choice(msgspec.Struct):
    namespace: Annotated[str, msgspec.Meta(max_length=253)] = ""
    line: Annotated[str, msgspec.Meta(max_length=253)] = ""
    """The queue whose line to show."""


def queues(sight: Sight, choice: Choice) -> Json:
    """A viewer who may not list queues still gets the line, with their own namespace's work."""
    groups = sight.rows_if_allowed(GROUPS, choice.namespace)
    stored = sight.rows(QUEUES) if groups is None else sight.rows_if_allowed(QUEUES)
    shares = sight.scheduler_state(SHARES)
    nodes = sight.rows_if_allowed(NODES)
    chosen = "" if groups is None else choice.line or line.default_queue(groups)
    question = Question(choice.namespace, queue=chosen, limit=line.SHOWN) if chosen else Question()
    answer = sight.ask(question)
    names = {queue.metadata.name for queue in stored or ()} or {row.queue for row in groups or ()}
    about_line = {"queue": chosen, "namespace": choice.namespace, "choices": sorted(names)}
    return {
        "queues": None if stored is None else tree(stored, shares or {}),
        "line": None if groups is None else about_line | {"found": line.line(answer, groups)},
        "scheduler": scheduler.state(answer),
        "capacity": None if nodes is None else _capacity(nodes),
        "sharesHidden": shares is None,
        # RBAC may allow updating only certain queues. The webhook checks that for each Command.
        "mayCommand": sight.viewer.may("create", COMMANDS, command_namespace("")),
    }


def tree(stored: list[Queue], shares: Mapping[str, Amounts]) -> list[Json]:
    """A parent's counts include its descendants', as its use does."""
    entries: list[Json] = []
    ancestors: list[Json] = []
    by_name = {queue.key: queue for queue in stored}
    for queue, depth in _walk(stored):
        entry = _entry(queue, depth, shares.get(queue.metadata.name))
        entry["policy"] = [row._asdict() for row in own_rows(by_name, queue)]
        del ancestors[depth:]
        for ancestor in ancestors:
            ancestor["leaf"] = False
            ancestor["waiting"] += entry["waiting"]
            ancestor["running"] += entry["running"]
        ancestors.append(entry)
        entries.append(entry)
    return entries


def _capacity(nodes: list[NodeRow]) -> Amounts:
    total: Amounts = {}
    for node in nodes:
        add_amounts(total, node.offers | node.shared)
    return total


def _walk(stored: list[Queue]) -> Iterator[tuple[Queue, int]]:
    """Parents before children. A queue whose parent is missing, or in a loop, still appears."""
    ordered = sorted(stored, key=lambda queue: queue.metadata.name)
    unseen = {queue.metadata.name for queue in ordered}
    children = defaultdict(list)
    for queue in ordered:
        children[queue.parent].append(queue)
    tops = sorted(ordered, key=lambda queue: (queue.parent is not None, queue.parent in unseen))
    stack = [(queue, 0) for queue in reversed(tops)]
    while stack:
        queue, depth = stack.pop()
        if (name := queue.metadata.name) in unseen:
            unseen.remove(name)
            yield queue, depth
            stack += [(child, depth + 1) for child in reversed(children[name])]


def _entry(queue: Queue, depth: int, share: Amounts | None) -> Json:
    status = queue.status
    used = readable_amounts(status.allocated)
    capability = readable_amounts(queue.spec.capability)
    stated = readable_amounts(queue.spec.deserved)
    deserved = stated if share is None else share
    resources = {name for name, value in (used | deserved).items() if value or used.get(name)}
    resources = resources.difference(_SHOWN_IF_LIMITED).union(capability, stated)
    if queue.parent is None:
        deserved = {}  # the root shares with nobody
    return {
        "name": queue.metadata.name,
        "uid": queue.metadata.uid,
        "depth": depth,
        "root": queue.parent is None,
        "leaf": True,
        "state": queue.state,
        "weight": queue.spec.weight,
        "waiting": status.pending + status.inqueue,
        "running": status.running,
        "warnings": status.warnings,
        "bars": {
            name: _bar(used.get(name, 0), deserved.get(name), capability.get(name))
            for name in sorted(resources)
        },
    }


def _bar(used: int, deserved: int | None, capability: int | None) -> Json:
    borrowed = 0 if deserved is None else max(0, used - deserved)
    return {"used": used, "deserved": deserved, "capability": capability, "borrowed": borrowed}
