"""A live copy of one kind of object: a paged list, then a watch from where the list ended."""

import asyncio
import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec

from pyroclast.api.meta import Object, Resource, T
from pyroclast.kube import calls, nesting
from pyroclast.kube.client import Client
from pyroclast.kube.errors import ExpiredError, KubeError, NotFoundError, api_error

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 3.0
_LOOK_AGAIN_AFTER = 30.0
_Indexed = TypeVar("_Indexed", bound=Object)


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Index(Generic[_Indexed]):
    """An informer's objects, grouped by a function of each. None leaves an object out."""

    def __init__(self, by: Callable[[_Indexed], str | None]) -> None:
        self._by = by
        self._groups: dict[str, dict[str, _Indexed]] = {}

    def __getitem__(self, value: str) -> list[_Indexed]:
        return list(self._groups.get(value, {}).values())

    def update(self, old: _Indexed | None, new: _Indexed | None) -> None:
        if old is not None and (value := self._by(old)) is not None:
            del self._groups[value][old.key]
            if not self._groups[value]:
                del self._groups[value]
        if new is not None and (value := self._by(new)) is not None:
            self._groups.setdefault(value, {})[new.key] = new


class Informer(Generic[T]):
    """Keeps `objects` current, and tells its handlers of each change.

    A handler gets `(None, new)`, `(old, new)` or `(old, None)`. Both always have one UID: an
    object replaced under its name is a removal and then an addition. Handlers must not block.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource[T],
        namespace: str = "",
        *,
        stalled_after: float = 60,
        **query: str,
    ) -> None:
        """`query` takes `labelSelector` and `fieldSelector`.

        The server is asked to end each watch well within `stalled_after` seconds, so a longer
        silence means a dead connection even when nothing is changing.
        """
        self.resource = resource
        self.objects: dict[str, T] = {}
        self.synced = asyncio.Event()
        self.is_served = True
        """False while the server lacks this optional kind."""
        self.on_unreadable: Callable[[Object, str], None] = lambda _meta, _error: None
        """Told of an object that does not fit its type. Its last readable version stays."""
        self.on_failure: Callable[[Exception], None] = lambda error: log.warning(
            "watch failed", extra={"kind": resource.kind, "error": str(error)}
        )
        """Told of a list or a watch that failed. It is tried again."""
        self.list_after_failure = False
        """A resumed watch does not tell when it has caught up. If this is set, the objects are
        listed again instead, so that `stale_for` covers the whole of an outage."""
        self._client = client
        older = [dataclasses.replace(resource, api_version=v) for v in resource.older_versions]
        self._versions = itertools.cycle([resource, *older])
        self._served = next(self._versions)
        self._namespace = namespace
        self._query = query
        self._stalled_after = stalled_after
        self._indexes: list[Index[T]] = []
        self._handlers: list[Callable[[T | None, T | None], None]] = []
        self._version = ""
        self._must_list = True
        self._heard_at = time.monotonic()
        self._ahead: dict[str, int] = {}

    def stale_for(self) -> float | None:
        """Seconds since the server was last heard, if a list is due or the watch is overdue."""
        silence = time.monotonic() - self._heard_at
        return silence if self._must_list or silence > self._stalled_after else None

    @property
    def version(self) -> int:
        """The resource version up to which the handlers have been told of every change."""
        return int(self._version or 0)

    def get(self, key: str) -> T | None:
        return self.objects.get(key)

    def subscribe(self, handler: Callable[[T | None, T | None], None]) -> None:
        """Call `handler` for each object held now, and for each change from now on."""
        self._handlers.append(handler)
        for each in list(self.objects.values()):
            self._tell(handler, None, each)

    def index(self, by: Callable[[T], str | None]) -> Index[T]:
        index = Index(by)
        for each in self.objects.values():
            index.update(None, each)
        self._indexes.append(index)
        return index

    def remember(self, written: T) -> None:
        """Take the result of our own write at once, so that nobody acts on the state before it.

        The object must be one that this informer's namespace and selectors cover.
        """
        version = int(written.metadata.resource_version)
        if self._version and version > max(int(self._version), self._ahead.get(written.key, 0)):
            self._ahead[written.key] = version
            self._store(written.key, written)

    async def run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                if self._must_list:
                    await self._list()
                began = time.monotonic()
                await self._watch()
                pause = _FIRST_PAUSE
                if time.monotonic() - began > _LONGEST_PAUSE:
                    continue  # it ran its course; a pause would only delay the next change
            except ExpiredError:
                self._must_list = True
            except (KubeError, msgspec.DecodeError) as error:
                if not isinstance(error, NotFoundError):
                    self.on_failure(error)
                elif not self._fall_back():
                    await self._not_served(error)
                self._must_list |= self.list_after_failure
                pause = min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    async def _not_served(self, error: NotFoundError) -> None:
        """An optional kind may come later, with an upgrade or with its CRD."""
        if not self.resource.optional:
            self.on_failure(error)
            return
        for key in list(self.objects):
            self._store(key, None)
        self._must_list, self.is_served = True, False
        self.synced.set()
        await asyncio.sleep(_LOOK_AGAIN_AFTER)

    def _fall_back(self) -> bool:
        """Go to an older version. After the oldest comes the newest, as clusters get upgraded."""
        self._served = next(self._versions)
        return self._served is not self.resource

    async def _list(self) -> None:
        listed: dict[str, T | None] = {}
        version = ""
        async for page in self._client.pages(self._served, self._namespace, **self._query):
            version = page.metadata.resource_version
            for raw in page.items or ():
                header, current = self._read(raw)
                listed[header.key] = current
        # What we wrote while the list was on its way is newer than the list.
        self._ahead = {key: ours for key, ours in self._ahead.items() if ours > int(version)}
        listed |= {key: self.objects.get(key) for key in self._ahead}
        self._version, self.is_served = version, True
        for key in self.objects.keys() - listed.keys():
            self._store(key, None)
        for key, current in listed.items():
            if self.objects.get(key) != current:
                self._store(key, current)
        self._heard_at, self._must_list = time.monotonic(), False
        self.synced.set()

    async def _watch(self) -> None:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(max(1, int(self._stalled_after * 0.75))),
        }
        where = calls.path(self._served, self._namespace)
        call = calls.Call("GET", where, query=query | self._query)
        batches: Any = self._client.stream(call, self._stalled_after)
        async with contextlib.aclosing(batches):
            async for lines in batches:
                self._take(lines)
                self._heard_at = time.monotonic()
        self._heard_at = time.monotonic()

    def _take(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            change = nesting.decode(line, _Change)
            if change.type == "ERROR":
                raise api_error(500, bytes(change.object))
            if change.type == "BOOKMARK":
                bookmark = msgspec.json.decode(change.object, type=Object)
                self._version = bookmark.metadata.resource_version
                continue
            header, current = self._read(change.object)
            self._version = header.metadata.resource_version
            if not self._already_seen(header.key):
                self._store(header.key, None if change.type == "DELETED" else current)

    def _already_seen(self, key: str) -> bool:
        """Whether `remember` has given us this version of the object, or a later one."""
        if key not in self._ahead:
            return False
        lead = self._ahead[key] - int(self._version)
        if lead <= 0:
            del self._ahead[key]
        return lead >= 0

    def _read(self, raw: msgspec.Raw) -> tuple[Object, T | None]:
        """An object's metadata, and what to hold for it."""
        try:
            current = nesting.decode(raw, self.resource.model)
        except msgspec.ValidationError as error:
            header = nesting.decode(raw, Object)
            cause = nesting.TOO_DEEP if nesting.CUT in bytes(raw) else str(error)
            about = {"kind": self.resource.kind, "object": header.key, "error": cause}
            log.warning("unreadable object set aside", extra=about)
            self.on_unreadable(header, cause)
            held = self.objects.get(header.key)
            return header, held if held and held.metadata.uid == header.metadata.uid else None
        return current, current

    def _store(self, key: str, new: T | None) -> None:
        old = self.objects.get(key)
        if old is new:
            return
        if old is not None and new is not None and old.metadata.uid != new.metadata.uid:
            self._store(key, None)
            old = None
        if new is None:
            del self.objects[key]
        else:
            self.objects[key] = new
        for index in self._indexes:
            index.update(old, new)
        for handler in self._handlers:
            self._tell(handler, old, new)

    def _tell(
        self, handler: Callable[[T | None, T | None], None], old: T | None, new: T | None
    ) -> None:
        try:
            handler(old, new)
        except Exception:
            subject = new or old
            about = {"kind": self.resource.kind, "object": subject.key if subject else ""}
            log.exception("handler failed", extra=about)
