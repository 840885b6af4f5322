"""The pending reasons that GPU quotas and per-user limits give. They name no user."""

from functools import lru_cache
from typing import NamedTuple

from pyroclast.api import wording
from pyroclast.api.measures import Measure
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait

_ANOTHER_QUEUE = Remedy(Action.USE_QUEUE)


class Use(NamedTuple):
    """One resource under one limit."""

    queue: str
    resource: str
    limit: int
    taken: int


@lru_cache(maxsize=4096)
def over_limit(use: Use, need: int, *, user: bool, further: bool, by_choice: bool) -> Wait:
    """`further` is whether the gang's minimum runs.

    `by_choice` says that it needs this much only on the GPUs that are free, and not on all.
    """
    ref, unit, total = Ref("Queue", use.queue), Measure(use.resource), use.taken + need
    allows = "allows each user" if user else "has a quota of"
    limited = f"Queue {use.queue} {allows} {unit.of(use.limit)}"
    if not use.limit:
        limited = f"Queue {use.queue} allows {'its users ' if user else ''}{unit.of(0)}"
    needs = f"it needs {unit.bare(need)}{' more' if further else ''}"
    higher = _higher(Action.RAISE_USER_LIMIT if user else Action.RAISE_GPU_QUOTA, use, total)
    if need > use.limit and not by_choice:
        cause = Cause.OVER_USER_LIMIT if user else Cause.OVER_GPU_QUOTA
        summary = f"{limited}, and {needs}."
        smaller = () if use.resource == wording.RUNNING_JOBS else _smaller(unit, use.limit)
        remedies = *smaller, higher, _ANOTHER_QUEUE
    else:
        cause = Cause.USER_LIMIT if user else Cause.GPU_QUOTA
        taken = f"its user has {unit.bare(use.taken)}" if user else unit.state(use.taken, "taken")
        summary = f"{limited}; {taken}, and {needs}." if use.limit else f"{limited}, and {needs}."
        wait = Remedy(Action.WAIT_FOR_OWN_WORK if user else Action.WAIT_IN_QUEUE, (ref,))
        if by_choice:
            summary += " That is on the GPUs that are free: too few of the others that suit it are."
            wait = Remedy(Action.WAIT_FOR_WORK)
        remedies = wait, higher
    return Wait(cause, summary, "", use.queue, use.resource, total - use.limit, remedies=remedies)


@lru_cache(maxsize=4096)
def over_models(uses: tuple[Use, ...], need: int, of_first: int, *, never: bool) -> Wait:
    """For pods that accept several models. `of_first` is how much of the first would do."""
    first, gpus = uses[0], Measure(wording.WHOLE_GPUS)
    parts = []
    for use in sorted(uses):
        unit = Measure(use.resource)
        taken = f" ({unit.state(use.taken, 'taken')})" if use.taken else ""
        owner = "" if use.queue == first.queue else f" in queue {use.queue}"
        parts.append(f"{unit.of(use.limit)}{owner}{taken}")
    summary = f"It needs {gpus.of(need)}. Of the models that suit it, queue {first.queue} "
    summary += f"allows {wording.listed(parts)}, which {'is' if never else 'leaves'} too little."
    higher = _higher(Action.RAISE_GPU_QUOTA, first, first.taken + of_first)
    wait = Remedy(
        Action.WAIT_IN_QUEUE, tuple(Ref("Queue", q) for q in sorted({u.queue for u in uses}))
    )
    return Wait(
        Cause.OVER_GPU_QUOTA if never else Cause.GPU_QUOTA,
        summary,
        queue=first.queue,
        resource=first.resource,
        short_by=first.taken + of_first - first.limit,
        remedies=(higher, _ANOTHER_QUEUE) if never else (wait, higher),
    )


def _smaller(unit: Measure, limit: int) -> tuple[Remedy, ...]:
    shown = wording.GPU_PRECISION if wording.is_whole_gpus(unit.resource) else 1
    return unit.at_most(Action.ASK_LESS, limit // shown * shown)


def _higher(action: Action, use: Use, total: int) -> Remedy:
    """It is rounded up, so that the figure that is shown is enough."""
    shown = wording.GPU_PRECISION if wording.is_whole_gpus(use.resource) else 1
    return Measure(use.resource).remedy(action, -(-total // shown) * shown, Ref("Queue", use.queue))
