"""A connection to a cluster, with a place to send its warnings."""

import functools
import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pyroclast.client.errors import InvalidError
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection

_NAMESPACE = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Closable(Protocol):
    def close(self) -> None: ...


@dataclass
class Cluster:
    """Nothing is read until it is needed."""

    kubeconfig: str | Path | None = None
    master: str | None = None
    context: str | None = None
    timeout: float = 30
    warn: Callable[[str], None] = lambda _text: None
    """Told of the server's warnings, of outages, and of objects that cannot be read."""
    acts_as: str | None = None
    acts_as_groups: Sequence[str] = ()
    streams: "weakref.WeakSet[Closable]" = field(default_factory=weakref.WeakSet)
    """What is being followed, so that closing the connection ends it too."""

    @functools.cached_property
    def client(self) -> BlockingClient:
        master = self.master
        if master and "://" not in master:
            master = f"https://{master}"
        connection = Connection(self.kubeconfig, master=master, context=self.context)
        if self.acts_as:
            connection.impersonate(self.acts_as, self.acts_as_groups)
        return BlockingClient(connection, timeout=self.timeout)

    def close(self) -> None:
        for stream in list(self.streams):
            stream.close()
        self.client.close()


def checked_namespace(name: str, argument: str = "namespace") -> str:
    if not (isinstance(name, str) and _NAMESPACE.fullmatch(name)):
        raise InvalidError(argument, f"{str(name)[:80]!r} is not the name of a namespace")
    return name
