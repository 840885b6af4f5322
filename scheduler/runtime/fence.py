"""Fencing: makes sure that a bind that was sent but never answered can no longer take effect.

Every bind is conditional on its pod's resource version. So after any other write to the pod, either
the bind came first and the response shows it, or the API server will refuse the bind. The
same holds for the allocation of a ResourceClaim.
"""

import asyncio
import logging
import math
import uuid
from collections.abc import Collection, Sequence
from functools import partial

from pyroclast.api.meta import Resource, T
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS
from pyroclast.process.runtime import Runtime
from scheduler.devices.dra import extended
from scheduler.devices.dra.requests import keys_in_use
from scheduler.runtime.writes import retry_write

log = logging.getLogger(__name__)

FENCE = "pyroclast.io/fence"
_REQUEST_TIMEOUT = 60.0
"""By default the API server abandons a request after this, so no longer wait can be needed."""


async def fence(runtime: Runtime, pods: list[Pod]) -> None:
    """Afterwards the informer shows which of these pods did get bound."""
    # The status subresource accepts annotations too, and few webhooks intercept it.
    await _touch(runtime, PODS, pods, "status")


async def fence_claims(runtime: Runtime, pods: list[Pod]) -> None:
    """An allocation is written after the finalizer, so only claims with that may be due one."""
    keys = {key for pod in pods for key in (*keys_in_use(pod), extended.claim_key(pod))}
    claims = filter(None, map(runtime.informer(RESOURCE_CLAIMS).get, keys))
    due = [c for c in claims if FINALIZER in c.metadata.finalizers and not c.status.allocation]
    await _touch(runtime, RESOURCE_CLAIMS, due, "")


async def _touch(runtime: Runtime, resource: Resource[T], objects: Sequence[T], sub: str) -> None:
    body = {"metadata": {"annotations": {FENCE: uuid.uuid4().hex}}}

    async def touch(each: T) -> None:
        written = await runtime.client.patch(resource, each, body, sub=sub)
        runtime.informer(resource).remember(written)

    try:
        async with asyncio.timeout(_REQUEST_TIMEOUT):
            await asyncio.gather(
                *(retry_write(partial(touch, each), within=math.inf) for each in objects)
            )
    except TimeoutError:
        log.warning("not all were fenced in time", extra={resource.plural: len(objects)})


def bindable(runtime: Runtime, scheduler_names: Collection[str]) -> list[Pod]:
    """The pods that an earlier leader could have sent a bind for."""
    return [
        pod
        for pod in runtime.informer(PODS).objects.values()
        if pod.spec.scheduler_name in scheduler_names
        and not (pod.spec.node_name or pod.spec.scheduling_gates or pod.terminating)
    ]
