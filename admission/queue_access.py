"""Whether a queue takes new work from a namespace."""

from admission.problems import Problem, Problems, hint, quoted
from admission.queue_tree import ancestors, children
from admission.review import Lookups, Queues
from pyroclast.api import names
from pyroclast.api.queue import ALLOWED_NAMESPACES, QueueState


def check_queue(lookups: Lookups, name: str, namespace: str, *, leaf: bool) -> list[Problem]:
    """Problems with the field `queue`. A refusal is confirmed against a fresh list of queues."""
    if not any(access_problems(lookups.queues(exact=False), name, namespace, leaf=leaf)):
        return []
    return list(access_problems(lookups.queues(exact=True), name, namespace, leaf=leaf))


def access_problems(queues: Queues, name: str, namespace: str, *, leaf: bool) -> Problems:
    queue = queues.get(name)
    if queue is None:
        if name != names.DEFAULT_QUEUE:  # which the controllers are about to create
            choices = sorted(queues.keys() - {names.ROOT_QUEUE})
            yield Problem("queue", f"there is no queue {quoted(name)}{hint(name, choices)}")
        return
    if queue.state != QueueState.OPEN:
        yield Problem("queue", f"queue {quoted(name)} is {queue.state}, and takes no new work")
    if leaf and name == names.ROOT_QUEUE:
        yield Problem("queue", "the root queue takes no Jobs; use a queue under it")
    elif leaf and (below := [child.metadata.name for child in children(queues, name)]):
        message = f"queue {quoted(name)} has child queues, so it takes no Jobs itself"
        yield Problem("queue", f"{message}; use one such as {quoted(below[0])}")
    for each in (queue, *ancestors(queues, queue)):
        if not each.allows_namespace(namespace):
            yield Problem(
                "queue",
                f"namespace {quoted(namespace)} may not use queue {quoted(name)}: it is not in "
                f"the annotation {ALLOWED_NAMESPACES} of queue {quoted(each.metadata.name)}",
            )
            break
