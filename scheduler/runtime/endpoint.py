"""Tells the webhook where to bring users' questions, in a SchedulerEndpoint."""

import asyncio
import logging
import socket

from pyroclast.api.endpoint import SCHEDULER_ENDPOINTS, EndpointSpec
from pyroclast.api.meta import to_json
from pyroclast.kube.errors import KubeError
from pyroclast.process.options import ProcessOptions, split_address
from pyroclast.process.runtime import Runtime

log = logging.getLogger(__name__)

_CHECK_EVERY = 60.0
_RETRY_AFTER = 10.0
_EVERY_INTERFACE = ("", "0.0.0.0", "::")


async def publish(runtime: Runtime, lease_key: str) -> None:
    """Keep one for each scheduler name. A failure costs only the answers, so it ends nothing."""
    options, client = runtime.options, runtime.client
    while True:
        try:
            spec = EndpointSpec(await _address(options), lease_key)
            for name in options.scheduler_names:
                stored = await client.get(SCHEDULER_ENDPOINTS, "", name)
                if stored is None or stored.spec != spec:
                    body = {"metadata": {"name": name}, "spec": to_json(spec)}
                    await client.apply(SCHEDULER_ENDPOINTS, body)
        except (KubeError, OSError) as error:
            log.warning("SchedulerEndpoint not written; retrying", extra={"error": str(error)})
            await asyncio.sleep(_RETRY_AFTER)
        else:
            await asyncio.sleep(_CHECK_EVERY)


async def _address(options: ProcessOptions) -> str:
    """In a pod, the host's name resolves to the pod's own address."""
    if not (listening := options.listen_address or options.healthz_address):
        return ""
    host, port = split_address(listening)
    if host in _EVERY_INTERFACE:
        found = await asyncio.get_running_loop().getaddrinfo(socket.gethostname(), port)
        host = str(found[0][4][0])
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
