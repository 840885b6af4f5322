"""The pending reasons that queues give."""

from functools import lru_cache

from pyroclast.api.measures import Measure
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait

_ANOTHER_QUEUE = Remedy(Action.USE_QUEUE)
_ADD_NODES = Remedy(Action.ADD_NODES)


def unusable(queue: str, why: str, action: Action) -> Wait:
    remedies = Remedy(action, (Ref("Queue", queue),)), _ANOTHER_QUEUE
    summary = f"Queue {queue} cannot be used: {why}."
    return Wait(Cause.QUEUE_UNUSABLE, summary, queue=queue, remedies=remedies)


def closed(queue: str) -> Wait:
    remedies = Remedy(Action.OPEN_QUEUE, (Ref("Queue", queue),)), _ANOTHER_QUEUE
    summary = f"Queue {queue} is closed, and starts no more work."
    return Wait(Cause.QUEUE_CLOSED, summary, queue=queue, remedies=remedies)


@lru_cache(maxsize=4096)
def over_limit(
    queue: str,
    unit: Measure,
    limit: int,
    taken: int,
    kept: int,
    need: int,
    *,
    capped: bool,
    further: bool,
) -> Wait:
    """`kept` is for other queues' guarantees. `further` is whether the gang's minimum runs."""
    ref, total = Ref("Queue", queue), taken + kept + need
    limited = f"Queue {queue} is limited to {unit.of(limit)}{'' if capped else ' by its share'}"
    needs = f"it needs {unit.bare(need)}{' more' if further else ''}"
    higher = unit.remedy(Action.RAISE_CAPABILITY if capped else Action.RAISE_SHARE, total, ref)
    if capped and need > limit:
        cause, summary = Cause.OVER_CAPABILITY, f"{limited}, and {needs}."
        remedies = *unit.at_most(Action.ASK_LESS, limit), higher, _ANOTHER_QUEUE
    else:
        owed = f", {unit.state(kept, 'kept')} for other queues' guarantees" if kept else ""
        cause = Cause.QUEUE_LIMIT
        summary = f"{limited}; {unit.state(taken, 'taken')}{owed}, and {needs}."
        remedies = Remedy(Action.WAIT_IN_QUEUE, (ref,)), higher
    return Wait(cause, summary, "", queue, unit.resource, total - limit, remedies=remedies)


def with_ungated(wait: Wait, unit: Measure, kept: int) -> Wait:
    if not kept or wait.cause.standing:
        return wait
    more = f" Of what is taken, {unit.state(kept, 'kept')} for pods that wait for new nodes."
    return wait.amended(summary=wait.summary + more)


def promised(unit: Measure, need: int, capacity: int, short: int, guaranteed: int) -> Wait:
    needs = f"With its minResources it needs {unit.of(need)}"
    if need > capacity:
        cause, summary = Cause.NEVER_FITS, f"{needs}, and all nodes have {unit.bare(capacity)}."
        remedies = *unit.at_most(Action.ASK_LESS, capacity), _ADD_NODES
    else:
        owed = "other queues' guarantees" if guaranteed else "running groups' minResources"
        cause = Cause.PROMISED
        summary = f"{needs}, and {owed} leave {unit.bare(need - short)} free."
        remedies = Remedy(Action.WAIT_FOR_WORK), _ADD_NODES
    return Wait(cause, summary, resource=unit.resource, short_by=short, remedies=remedies)
