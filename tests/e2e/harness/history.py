"""Every change to one kind of object over a stretch of a test, in the API server's order."""

import contextlib
import itertools
import threading
from typing import Any, NamedTuple

import msgspec
import urllib3

from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError


class Change(NamedTuple):
    type: str
    """ADDED, MODIFIED or DELETED."""
    object: Any


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw


class History:
    """Starts with what exists. It trails the cluster a little, so read it through `eventually`."""

    def __init__(self, client, resource, namespace):
        self._client = client
        self._resource = resource
        self._path = calls.path(resource, namespace)
        self._closed = threading.Event()
        self._response = None
        self._error = None
        page = msgspec.json.decode(client.send(calls.Call("GET", self._path)), type=calls.Page)
        self._version = page.metadata.resource_version
        self._changes = [Change("ADDED", self._decode(raw)) for raw in page.items or ()]
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def changes(self):
        assert self._error is None, f"the history has a gap: {self._error}"
        return list(self._changes)

    def values(self, name, read):
        """The successive values of `read(object)` for one name, without repeats."""
        seen = (read(each) for _, each in self.changes if each.metadata.name == name)
        return [value for value, _ in itertools.groupby(seen)]

    def states(self):
        """All the objects that existed, by name, after each change."""
        state = {}
        for kind, each in self.changes:
            state[each.metadata.name] = each
            if kind == "DELETED":
                del state[each.metadata.name]
            yield dict(state)

    def close(self):
        self._closed.set()
        with contextlib.suppress(ValueError, RuntimeError, OSError):
            if self._response:
                self._response.shutdown()

    def _decode(self, raw):
        return msgspec.json.decode(raw, type=self._resource.model)

    def _follow(self):
        while not self._closed.is_set() and self._error is None:
            with contextlib.suppress(KubeError, urllib3.exceptions.HTTPError):
                self._watch()
            self._closed.wait(0.1)

    def _watch(self):
        query = {"watch": "true", "resourceVersion": self._version, "timeoutSeconds": "60"}
        call = calls.Call("GET", self._path, query=query)
        with self._client.respond(call, stream=True) as self._response:
            for text in self._response:
                line = msgspec.json.decode(text, type=_Line)
                if line.type == "ERROR":
                    self._error = text
                    return
                changed = self._decode(line.object)
                self._version = changed.metadata.resource_version
                self._changes.append(Change(line.type, changed))
