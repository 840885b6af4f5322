"""The rules between a queue and its relatives. They terminate even if stored queues form a
cycle."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from fractions import Fraction

from admission.problems import Problem, Problems, hint, quoted
from admission.quantities import values
from admission.review import Queues
from pyroclast.api import names
from pyroclast.api.quantity import ResourceList, format_amount
from pyroclast.api.queue import Queue, queue_path


def children(queues: Queues, name: str) -> list[Queue]:
    return [queue for queue in queues.values() if queue.parent == name]


def ancestors(queues: Queues, queue: Queue) -> list[Queue]:
    """From the parent up to the root."""
    return queue_path(ChainMap({queue.key: queue}, queues), queue.key)[1:]


def _generations(queues: Queues, name: str) -> Iterator[list[Queue]]:
    """The children, then the grandchildren, and so on."""
    parents = {name}
    others = [queue for queue in queues.values() if queue.metadata.name != name]
    while level := [queue for queue in others if queue.parent in parents]:
        yield level
        parents = {queue.metadata.name for queue in level}


def shares(queue: Queue) -> dict[str, ResourceList]:
    """The resource lists that siblings divide among them, by path."""
    guarantee = queue.spec.guarantee.resource if queue.spec.guarantee else {}
    return {"spec.guarantee.resource": guarantee, "spec.deserved": queue.spec.deserved}


def allocated_pods(queue: Queue) -> int:
    return int(values(queue.status.allocated).get("pods", 0))


def parent_problems(queue: Queue, queues: Queues, max_depth: int) -> Problems:
    """For a queue that is new, or moves with all that is under it."""
    name, parent = queue.metadata.name, queue.parent
    if parent is None or parent == names.ROOT_QUEUE:
        return
    below = list(_generations(queues, name))
    if parent == name or any(each.metadata.name == parent for level in below for each in level):
        yield Problem("spec.parent", f"{quoted(parent)} would make the queue its own ancestor")
        return
    if parent not in queues:
        choices = sorted(queues.keys() - {name})
        yield Problem("spec.parent", f"there is no queue {quoted(parent)}{hint(parent, choices)}")
        return
    depth = len(_bounds(queues, queue)) + 1 + len(below)
    if depth > max_depth:
        yield Problem("spec.parent", f"makes the tree {depth} deep; the limit is {max_depth}")
    if (pods := allocated_pods(queues[parent])) and not children(queues, parent):
        message = f"queue {quoted(parent)} cannot become a parent while it runs {pods} pods"
        yield Problem("spec.parent", message)


def resource_problems(queue: Queue, queues: Queues) -> Problems:
    """For a queue that is new, moves, or changes its resources. The root bounds nothing."""
    if queue.parent is None:
        return
    name = queue.metadata.name
    tree = queues | {name: queue}
    below = [each for level in _generations(tree, name) for each in level]
    yield from _capabilities(queue, _bounds(tree, queue), below)
    if queue.parent != names.ROOT_QUEUE and queue.parent in queues and queue.parent != name:
        yield from _sums(queues[queue.parent], children(tree, queue.parent))
    yield from _sums(queue, children(tree, name))


def _bounds(queues: Queues, queue: Queue) -> list[Queue]:
    return [each for each in ancestors(queues, queue) if each.parent is not None]


def _capabilities(queue: Queue, above: list[Queue], below: list[Queue]) -> Problems:
    own = values(queue.spec.capability)
    ceilings = {
        resource: (value, each)
        for each in reversed(above)
        for resource, value in values(each.spec.capability).items()
        if value > 0
    }
    for resource, value in own.items():
        if resource in ceilings and value > ceilings[resource][0]:
            message = (
                f"{_shown(resource, value)} is more than {_held(resource, *ceilings[resource])}"
            )
            yield Problem(f"spec.capability.{resource}", f"{message}, which is above it")
    for each in below:
        for resource, value in values(each.spec.capability).items():
            if 0 < own.get(resource, 0) < value:
                message = f"is less than {_held(resource, value, each)}, which is under it"
                yield Problem(f"spec.capability.{resource}", message)
            elif not own.get(resource) and resource in ceilings and value > ceilings[resource][0]:
                ceiling = _held(resource, *ceilings[resource])
                yield Problem("spec.parent", f"puts {_held(resource, value, each)} under {ceiling}")


def _sums(parent: Queue, siblings: list[Queue]) -> Problems:
    for field, resources in shares(parent).items():
        whole = values(resources)
        total: dict[str, Fraction] = defaultdict(Fraction)
        for sibling in siblings:
            for resource, value in values(shares(sibling)[field]).items():
                total[resource] += value
        for resource, value in total.items():
            if value > (limit := whole.get(resource, Fraction(0))):
                yield Problem(
                    f"{field}.{resource}",
                    f"the children of {quoted(parent.metadata.name)} would add up to "
                    f"{_shown(resource, value)}, more than its own {_shown(resource, limit)}",
                )


def _held(resource: str, value: Fraction, queue: Queue) -> str:
    return f"the {resource} capability {_shown(resource, value)} of {quoted(queue.metadata.name)}"


def _shown(resource: str, value: Fraction) -> str:
    return format_amount(resource, math.ceil(value * (1000 if resource == "cpu" else 1)))
