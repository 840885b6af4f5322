"""Corrects a reason that says to wait, where services stand in the way: they never end."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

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


class Lasting:
    """The pods under one limit that never end, with what they take of one resource."""

    def __init__(self, resource: str, usage: Iterable[tuple[PodInfo, int]]) -> None:
        units: dict[object, tuple[list[PodInfo], int]] = {}
        for member, value in usage:
            if value and resource == RUNNING_JOBS:
                units.setdefault(member.group, ([], 1))[0].append(member)
            elif value and member.of_job:
                pods, others = units.get(member.group, ([member], 0))
                units[member.group] = pods, others + value
            elif value:
                units[member] = [member], value
        self._units = list(units.values())
        self.total = sum(value for _, value in self._units)

    def correct(self, wait: Wait, group: PodGroupInfo, taken: int) -> Wait:
        """For a group that lacks `wait.short_by` under the limit, of which `taken` is in use."""
        lacking = wait.short_by - (taken - self.total)
        if lacking <= 0:
            return wait
        if lacking > self.total:
            return behind_services(wait, ())
        chosen: list[PodInfo] = []
        for pods, value in self._largest_first:
            if pods[0].group is not group:
                chosen += pods
                if (lacking := lacking - value) <= 0 or len(chosen) > MOST_NAMED:
                    refs = [pod_ref(member, group.namespace) for member in chosen]
                    return behind_services(wait, refs, stuck=not all(m.is_service for m in chosen))
        return behind_services(wait, ())

    @cached_property
    def _largest_first(self) -> list[tuple[list[PodInfo], int]]:
        return sorted(self._units, key=lambda unit: (-unit[1], unit[0][0].pod.key))
