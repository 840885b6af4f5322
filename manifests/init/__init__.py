"""`pyroclast admission-init`: the part of an installation that a fixed file cannot hold.

It runs as a Deployment, because a Job's template cannot change and so would fail the next apply.
"""

import logging
import threading
from collections.abc import Callable
from functools import partial

from certs import secret
from manifests.init import configuration, pod_rules, queue_gate
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import KubeError

log = logging.getLogger(__name__)

_PERIOD = 10.0

Step = Callable[[], object]


def steps(client: BlockingClient, namespace: str, secret_name: str | None) -> list[Step]:
    """Each is safe to repeat. With no `secret_name`, the certificate is left to cert-manager."""
    certificate = [partial(_certificate, client, namespace, secret_name)] if secret_name else []
    return [
        *certificate,
        configuration.Keeper(client, namespace).ensure,
        partial(pod_rules.ensure, client, namespace),
        partial(queue_gate.ensure, client, namespace),
    ]


def repeat(work: list[Step], stop: threading.Event) -> None:
    """One step that fails holds up no other."""
    while not stop.is_set():
        for step in work:
            try:
                step()
            except KubeError as error:
                log.warning("work failed; retrying", extra={"error": str(error)})
        stop.wait(_PERIOD)


def _certificate(client: BlockingClient, namespace: str, name: str) -> None:
    if reason := secret.ensure(client, namespace, name=name).issued_because:
        log.info("certificate issued", extra={"reason": reason})
