"""Fencing: makes sure that a bind that was sent but never answered can no longer take effect.

Every bind is conditional on its pod's resource version. So after any other write to the pod, either
the bind came first and the response shows it, or the API server will refuse the bind.
"""

import asyncio
import logging
import math
import uuid
from functools import partial

from pyroclast.api.pod import PODS, Pod
from pyroclast.process.runtime import Runtime
from scheduler.runtime.writes import retry_write

log = logging.getLogger(__name__)

FENCE = "pyroclast.io/fence"
_REQUEST_TIMEOUT = 60.0
"""By default the API server abandons a request after this, so no longer wait can be needed."""


async def fence(runtime: Runtime, pods: list[Pod]) -> None:
    """Afterwards the informer shows which of these pods did get bound."""
    body = {"metadata": {"annotations": {FENCE: uuid.uuid4().hex}}}

    async def touch(pod: Pod) -> None:
        # The status subresource accepts annotations too, and few webhooks intercept it.
        runtime.informer(PODS).remember(await runtime.client.patch(PODS, pod, body, sub="status"))

    try:
        async with asyncio.timeout(_REQUEST_TIMEOUT):
            await asyncio.gather(
                *(retry_write(partial(touch, pod), within=math.inf) for pod in pods)
            )
    except TimeoutError:
        log.warning("not every waiting pod was fenced in time", extra={"pods": len(pods)})


def bindable(runtime: Runtime) -> list[Pod]:
    """The pods that an earlier leader could have sent a bind for."""
    return [
        pod
        for pod in runtime.informer(PODS).objects.values()
        if pod.spec.scheduler_name in runtime.options.scheduler_names
        and not (pod.spec.node_name or pod.spec.scheduling_gates or pod.terminating)
    ]
