"""Reads the changes that were made while no controllers ran, which the API server still has."""

import contextlib
import logging
import time
from typing import Any

import msgspec

from pyroclast.api.meta import Object, Resource, T
from pyroclast.kube import calls, nesting
from pyroclast.kube.client import Client
from pyroclast.kube.errors import ExpiredError, api_error

log = logging.getLogger(__name__)

_SILENCE = 30
_CAUGHT_UP = 0.7


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


async def changes(
    client: Client, resource: Resource[T], after: int, until: int
) -> list[tuple[T, bool]]:
    """Each state of each object between two resource versions, and whether it was its last.

    If the API server has dropped that part of its history, there are fewer or none.
    """
    found: list[tuple[T, bool]] = []
    try:
        while 0 < after < until:
            after = await _watch(client, resource, after, until, found)
    except ExpiredError:
        log.info("usage is counted without the missed changes", extra={"kind": resource.kind})
    return found


async def _watch(
    client: Client, resource: Resource[T], after: int, until: int, found: list[tuple[T, bool]]
) -> int:
    """Returns the version that it reached.

    A watch does not tell when it has caught up. It has if the server ends it after a silence.
    """
    heard = time.monotonic()
    query = {"watch": "true", "resourceVersion": str(after), "timeoutSeconds": "1"}
    batches: Any = client.stream(calls.Call("GET", calls.path(resource), query=query), _SILENCE)
    async with contextlib.aclosing(batches):
        async for lines in batches:
            for line in lines:
                change = nesting.decode(line, _Change)
                if change.type == "ERROR":
                    raise api_error(500, bytes(change.object))
                after = int(nesting.decode(change.object, Object).metadata.resource_version)
                if after > until:
                    return after
                with contextlib.suppress(msgspec.ValidationError):
                    state = nesting.decode(change.object, resource.model)
                    found.append((state, change.type == "DELETED"))
                if after == until:
                    return after
            heard = time.monotonic()
    return until if time.monotonic() - heard > _CAUGHT_UP else after
