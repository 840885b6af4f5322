"""Lets the next trial of a throttled array compete for the resources that the last one frees.

That trial is created only once the last has ended, and by then the backlog would have taken them,
whatever its priority. So the engine hears of a trial's end a moment late: when the array's next
PodGroup has come, or is overdue. Nothing is reserved, and the usual order decides who gets them.
"""

from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import NamedTuple

from pyroclast.api import arrays
from pyroclast.api.meta import Object, object_key
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup, Verdict

LONGEST = 2.0
"""Seconds. Near a throttled array's end no other trial comes, and resources are idle this long."""


def array_of(each: Object) -> str | None:
    """The key of the array that a pod or a PodGroup belongs to."""
    name = arrays.array_of_part(each.metadata)
    return object_key(each.metadata.namespace, name) if name else None


def waiting_for_array(group: PodGroup) -> str | None:
    """The key of its array, if the group was tried and has to wait."""
    key = array_of(group)
    return key if key and group.verdict(Verdict.UNSCHEDULABLE) else None


class _End(NamedTuple):
    old: Pod
    new: Pod
    due: float


class Handovers:
    def __init__(
        self, tell: Callable[[Pod, Pod], None], waiting: Callable[[str], list[PodGroup]]
    ) -> None:
        """`tell` gives a pod's change to the engine. `waiting` finds an array's waiting groups."""
        self._tell = tell
        self._waiting = waiting
        self._held: dict[str, _End] = {}
        """By the pod's UID, oldest first."""

    def holds_back(self, old: Object | None, new: Object | None, now: float) -> bool:
        """Whether the engine is to hear of this change later. Earlier ones may be told first."""
        subject = new or old
        if subject and (end := self._held.get(subject.metadata.uid)):
            if isinstance(new, Pod):
                self._held[subject.metadata.uid] = end._replace(new=new)
                return True
            self._release([end])
        elif isinstance(old, Pod) and isinstance(new, Pod):
            if new.finished and not old.finished and self._awaits_another(new):
                self._held[new.metadata.uid] = _End(old, new, now + LONGEST)
                return True
        elif self._held and old is None and isinstance(new, PodGroup):
            own = [end for end in self._held.values() if array_of(end.new) == array_of(new)]
            self._release(end for end in own if end.new.group_key == own[0].new.group_key)
        return False

    def release_overdue(self, now: float) -> float | None:
        """Returns when the next will be."""
        self._release(list(takewhile(lambda end: end.due <= now, self._held.values())))
        return next((end.due for end in self._held.values()), None)

    def forget(self) -> None:
        """A new engine was given every pod as it is now."""
        self._held.clear()

    def _awaits_another(self, pod: Pod) -> bool:
        """An array with enough trials in line needs no help, and may create none for now."""
        key = array_of(pod)
        if key is None or pod.terminating or arrays.HANDS_OVER not in pod.metadata.labels:
            return False
        return len(self._waiting(key)) < arrays.FEWEST_WAITING

    def _release(self, ends: Iterable[_End]) -> None:
        for end in ends:
            del self._held[end.new.metadata.uid]
            self._tell(end.old, end.new)
