"""Sends pods to the webhook for their queue's gate, while its Deployment has that feature on."""

import logging
import re

import msgspec

from certs.secret import MUTATING_WEBHOOKS
from manifests.init.stored import read, set_hooks
from manifests.source import gate_hook
from manifests.source.common import ADMISSION
from pyroclast.api.meta import Object, Resource
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.process import feature_gates

log = logging.getLogger(__name__)

_DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Object)


def ensure(client: BlockingClient, namespace: str) -> None:
    if deployment := read(client, _DEPLOYMENTS, ADMISSION, namespace):
        containers = deployment["spec"]["template"]["spec"]["containers"]
        words = [w for each in containers for key in ("command", "args") for w in each.get(key, ())]
        follow(client, words)


def follow(client: BlockingClient, command_line: list[str]) -> None:
    """Turn the hook on or off, as the webhook's command line asks."""
    try:
        on = feature_gates.has_queue_gate(feature_gates.parse(feature_gates.given_in(command_line)))
    except ValueError:
        return  # the new pods refuse to start and say why, and the old ones go on serving
    if stored := read(client, MUTATING_WEBHOOKS, gate_hook.CONFIGURATION):
        wanted = gate_hook.matching(on=on, minor_version=_minor_version(client) if on else 0)
        if set_hooks(client, MUTATING_WEBHOOKS, stored, {gate_hook.NAME: wanted}, {}):
            log.info("hook for the queue gate set", extra={"on": bool(wanted["rules"])})


def _minor_version(client: BlockingClient) -> int:
    version = msgspec.json.decode(client.send(calls.Call("GET", "/version")))["gitVersion"]
    return int(re.findall(r"\d+", version)[1])
