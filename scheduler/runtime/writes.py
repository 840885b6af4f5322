"""Retrying API writes after a failure or a version conflict."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

from pyroclast.api.meta import Object, Resource, T
from pyroclast.kube.client import Client
from pyroclast.kube.errors import ApiError, ConflictError, KubeError, NotFoundError

log = logging.getLogger(__name__)

DEADLINE = 10.0
"""Seconds after its first failure at which a write is given up."""
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 3.0
_REREADS = 5


def is_refusal(error: KubeError) -> bool:
    """Whether the API server judged the write itself, rather than being down or overloaded."""
    return isinstance(error, ApiError) and error.code < 500 and error.code != 429


async def retry_write(
    write: Callable[[], Awaitable[object]],
    *,
    through_refusals: bool = True,
    within: float = DEADLINE,
) -> None:
    """Repeat a write until it is done, or its object is gone or replaced.

    Raises its last error once it has been failing for `within` seconds.
    """
    pause, deadline = _FIRST_PAUSE, math.inf
    while True:
        try:
            await write()
        except KubeError as error:
            if is_refusal(error) and not through_refusals:
                raise
            if isinstance(error, NotFoundError | ConflictError):
                return
            deadline = min(deadline, time.monotonic() + within)
            if time.monotonic() >= deadline:
                raise
            log.warning("write failed; retrying", extra={"error": str(error)})
            await asyncio.sleep(pause := min(pause * 2, _LONGEST_PAUSE))
        else:
            return


async def write_at_latest_version(
    client: Client,
    resource: Resource[T],
    target: Object,
    write: Callable[[Object], Awaitable[object]],
) -> None:
    """Make a write that is conditional on its target's version. On a conflict, reread and retry.

    Only the leader sends, so a delayed write cannot overwrite what the next leader has written.
    """
    meta = target.metadata
    for left in reversed(range(_REREADS + 1)):
        try:
            await write(target)
        except ConflictError:
            now = await client.get(resource, meta.namespace, meta.name) if left else None
            if now is None or now.metadata.uid != meta.uid or _version(now) == _version(target):
                raise
            target = now
        else:
            return


def _version(each: Object) -> str:
    return each.metadata.resource_version
