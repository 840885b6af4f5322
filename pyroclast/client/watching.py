"""Blocking watches of Jobs. They need no thread or event loop, so Ctrl-C simply ends them."""

import contextlib
import math
import time
from collections.abc import Generator
from typing import NamedTuple

import msgspec
import urllib3

from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object
from pyroclast.client.cluster import Cluster
from pyroclast.client.outages import Outages
from pyroclast.kube import calls, nesting
from pyroclast.kube.errors import ApiError, ExpiredError, UnreachableError, api_error

_LONGEST_WATCH = 45
_SILENCE = 60
"""The server ends each watch sooner, so this many seconds of silence mean a dead connection."""
_PAUSE = 1.0


class Listed(NamedTuple):
    """All the Jobs that match. It comes first, and again whenever changes may have been missed."""

    jobs: list[bytes]


class Changed(NamedTuple):
    job: bytes
    deleted: bool


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


def watch_jobs(
    cluster: Cluster, namespace: str, query: dict[str, str], deadline: float = math.inf
) -> Generator[Listed | Changed]:
    """Until `deadline`, a `time.monotonic()`. It outlasts outages, and warns once of each."""
    version, outages = "", Outages(cluster.warn)
    while (left := deadline - time.monotonic()) > 0:
        try:
            if not version:
                listed, version = _list(cluster, namespace, query)
                yield listed
            began = time.monotonic()
            with contextlib.closing(changes(cluster, namespace, query, version, left)) as events:
                for version, change in events:  # noqa: B007
                    outages.end()
                    if change:
                        yield change
                    if time.monotonic() >= deadline:
                        return
            # A proxy that ends every watch at once must not make this spin.
            time.sleep(max(0, min(began + _PAUSE, deadline) - time.monotonic()))
        except ExpiredError:
            version = ""
        except (UnreachableError, ApiError) as error:
            if not outages.explain(error):
                raise
            if (now := time.monotonic()) < deadline:
                outages.report(error)
            time.sleep(max(0, min(_PAUSE, deadline - now)))


def _list(cluster: Cluster, namespace: str, query: dict[str, str]) -> tuple[Listed, str]:
    jobs: list[bytes] = []
    for page in cluster.client.pages(JOBS, namespace, **query):
        jobs += map(bytes, page.items or ())
    return Listed(jobs), page.metadata.resource_version


def changes(
    cluster: Cluster, namespace: str, query: dict[str, str], version: str, seconds: float
) -> Generator[tuple[str, Changed | None]]:
    """One watch, from `version`. Each change, or sign of life, comes with the version after it."""
    watch = {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": version,
        "timeoutSeconds": str(math.ceil(min(seconds, _LONGEST_WATCH))),
    }
    call = calls.Call("GET", calls.path(JOBS, namespace), query=watch | query)
    silence = min(seconds, _SILENCE)
    with contextlib.closing(cluster.client.respond(call, stream=True, silence=silence)) as response:
        try:
            for line in response:
                event = nesting.decode(line, _Event)
                body = bytes(event.object)
                if event.type == "ERROR":
                    raise api_error(500, body)
                change = (
                    None if event.type == "BOOKMARK" else Changed(body, event.type == "DELETED")
                )
                yield nesting.decode(body, Object).metadata.resource_version, change
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            server = cluster.client.connection.server
            raise UnreachableError(f"the connection to {server} broke") from error
