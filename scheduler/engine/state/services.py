"""Corrects a reason that says to wait, where services stand in the way: they never end."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyroclast.api.references import MOST_NAMED, Ref, named
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Wait
from scheduler.engine.state.naming import pod_ref
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, PodInfo

_NO_USE = frozenset({Action.RAISE_PRIORITY, Action.DECLARE_RUN_TIME})


def behind_services(wait: Wait, services: Sequence[Ref], *, stuck: bool = False) -> Wait:
    """`stuck` says that some are jobs that cannot start. With none, it only drops the waiting."""
    others = [r for r in wait.remedies if not (r.action.is_waiting or r.action in _NO_USE)]
    if not services:
        return wait.advising(*others or [Remedy(Action.ADD_NODES)])
    shown, more = tuple(services[:MOST_NAMED]), len(services) > MOST_NAMED
    some = "A service that never ends is" if len(services) == 1 else "Services that never end are"
    if stuck:
        some = "Work that will not end by itself is"
    summary = f"{wait.summary} {some} in its way: {named(shown, more=more)}."
    remove = Remedy(Action.REMOVE_AHEAD if stuck else Action.REMOVE_SERVICES, shown, more)
    return replace(wait, summary=summary).advising(remove, *others)


def within_limit(
    wait: Wait, group: PodGroupInfo, taken: int, services: Iterable[tuple[PodInfo, int]]
) -> Wait:
    """For a group that lacks `wait.short_by` under some limit, of which `taken` is in use.

    `services` are the pods under that limit that never end, each with what it takes.
    """
    units: dict[object, tuple[list[PodInfo], int]] = {}
    for member, value in services:
        if value and wait.resource == RUNNING_JOBS:
            units.setdefault(member.group, ([], 1))[0].append(member)
        elif value and member.of_job:
            pods, others = units.get(member.group, ([member], 0))
            units[member.group] = pods, others + value
        elif value:
            units[member] = [member], value
    lacking = wait.short_by - (taken - sum(value for _, value in units.values()))
    if lacking <= 0:
        return wait
    namespace, chosen = group.namespace, []
    foreign = (unit for unit in units.values() if unit[0][0].group is not group)
    for pods, value in sorted(foreign, key=lambda unit: (-unit[1], unit[0][0].pod.key)):
        chosen += pods
        if (lacking := lacking - value) <= 0:
            refs = [pod_ref(member, namespace) for member in chosen]
            return behind_services(wait, refs, stuck=not all(m.is_service for m in chosen))
    return behind_services(wait, ())
