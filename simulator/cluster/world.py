"""The objects of a simulated cluster, and its clock."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any

from msgspec.structs import replace

from pyroclast.api.meta import Json, Object, Resource, T, moment, parse, to_json
from simulator.merge_patch import merged

_Call = tuple[Callable[..., object], tuple[Any, ...]]
_OWN_UID = "simulated-"


class World:
    """An in-memory object store with watches, and a queue of timed actions.

    Stored objects are never changed in place, because the engine compares old with new.
    """

    def __init__(self, start: float) -> None:
        self.start = self.now = start
        self._objects: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._listeners: defaultdict[str, list[Callable[[Any, Any], None]]] = defaultdict(list)
        self._uids = count(1)
        self._order = count()
        self._later: list[tuple[float, int, _Call]] = []
        self._cancelled: set[int] = set()
        self._soon: deque[_Call] = deque()
        self._queued: set[_Call] = set()

    def all(self, resource: Resource[T]) -> dict[str, T]:
        return self._objects[_name(resource)]

    def current(self, resource: Resource[T], seen: T) -> T | None:
        """The object as it is now, unless it is gone or another has taken its name."""
        stored = self.all(resource).get(seen.key)
        return stored if stored and stored.metadata.uid == seen.metadata.uid else None

    def subscribe(
        self, resource: Resource[T], listener: Callable[[T | None, T | None], None]
    ) -> None:
        self._listeners[_name(resource)].append(listener)

    def create(self, resource: Resource[T], new: T) -> T:
        uid = f"{_OWN_UID}{next(self._uids):08}"
        metadata = replace(new.metadata, uid=uid, creation_timestamp=moment(self.now))
        return self.put(resource, replace(new, metadata=metadata))

    def made(self, each: Object) -> bool:
        """Whether it was created here, and not read from a cluster."""
        return each.metadata.uid.startswith(_OWN_UID)

    def put(self, resource: Resource[T], new: T) -> T:
        objects, key = self.all(resource), new.key
        old, objects[key] = objects.get(key), new
        self._notify(resource, old, new)
        return new

    def patch(self, resource: Resource[T], target: T, patch: Json) -> None:
        if stored := self.current(resource, target):
            self.put(resource, parse(merged(to_json(stored), patch), resource.model))

    def annotate(self, resource: Resource[T], stored: T, annotations: dict[str, str]) -> T:
        metadata = replace(stored.metadata, annotations=stored.metadata.annotations | annotations)
        return self.put(resource, replace(stored, metadata=metadata))

    def remove(self, resource: Resource[T], target: T) -> None:
        if self.current(resource, target):
            self._notify(resource, self.all(resource).pop(target.key), None)

    def soon(self, action: Callable[..., object], *args: Hashable) -> None:
        """Run the action before the clock advances. Equal calls that are queued run only once."""
        if (call := (action, args)) not in self._queued:
            self._queued.add(call)
            self._soon.append(call)

    def at(self, when: float, action: Callable[..., object], *args: Any) -> int:
        """Run the action at that time. Returns a ticket for `cancel`."""
        ticket = next(self._order)
        heapq.heappush(self._later, (max(when, self.now), ticket, (action, args)))
        return ticket

    def cancel(self, ticket: int) -> None:
        self._cancelled.add(ticket)

    def next_time(self) -> float | None:
        while self._later and self._later[0][1] in self._cancelled:
            self._cancelled.discard(heapq.heappop(self._later)[1])
        if self._soon:
            return self.now
        return self._later[0][0] if self._later else None

    def catch_up(self) -> None:
        """Run every action that is due.

        Timers go first, so that controllers see pods that end at the same time in one pass.
        """
        while True:
            if self._later and self._later[0][0] <= self.now:
                _, ticket, (action, args) = heapq.heappop(self._later)
                if ticket in self._cancelled:
                    self._cancelled.remove(ticket)
                    continue
            elif self._soon:
                action, args = call = self._soon.popleft()
                self._queued.discard(call)
            else:
                return
            action(*args)

    def _notify(self, resource: Resource[Any], old: Object | None, new: Object | None) -> None:
        for listener in self._listeners[_name(resource)]:
            listener(old, new)


def _name(resource: Resource[Any]) -> str:
    return resource.api_version + resource.kind
