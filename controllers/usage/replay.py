"""Reads the changes that were made while no controllers ran, which the API server still has."""

import contextlib
import logging
from typing import Any

import msgspec

from pyroclast.api.meta import Object, Resource, T
from pyroclast.kube import calls, nesting
from pyroclast.kube.client import Client
from pyroclast.kube.errors import ExpiredError, api_error

log = logging.getLogger(__name__)

_SILENCE = 30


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
        # A watch does not tell when it has caught up, so each is short, and an empty one ends it.
        while 0 < after < until:
            reached = await _watch(client, resource, after, until, found)
            after = reached if reached > after else until
    except ExpiredError:
        log.info("usage is counted without the missed changes", extra={"kind": resource.kind})
    return found


async def _watch(
    client: Client, resource: Resource[T], after: int, until: int, found: list[tuple[T, bool]]
) -> int:
    """Returns the last version that it saw."""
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
    return after
