"""Keeping the webhook's Secret valid, and its configurations trusting it."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from certs.issue import Bundle, renew, renewal_reason
from pyroclast.api import names
from pyroclast.api.core import SECRETS, Data
from pyroclast.api.meta import Model, Object, Resource
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import AlreadyExistsError, ConflictError

SECRET = "volcano-admission-secret"
SERVICE = "volcano-admission-service"
POD_HOOKS = f"{SERVICE}-podgroups-validate"
"""The configuration with the hooks for pods. Volcano has one of this name, and so overwrites it."""

_OURS = {"app.kubernetes.io/part-of": "pyroclast"}
_OPTIONAL = {f"{SERVICE}-{hook}" for hook in ("podgroups-mutate", "pods-mutate", "pods-validate")}
"""Volcano may have left these behind, without our label. They call our Service all the same."""
_KEYS = ("ca.crt", "tls.crt", "tls.key")
_ATTEMPTS = 5


class _ClientConfig(Model):
    ca_bundle: str = ""


class _Webhook(Model):
    name: str = ""
    client_config: _ClientConfig = msgspec.field(default_factory=_ClientConfig)


class WebhookConfiguration(Object):
    webhooks: list[_Webhook] = []


WEBHOOK_KINDS = tuple(
    Resource(
        "admissionregistration.k8s.io/v1", kind, f"{kind.lower()}s", WebhookConfiguration, False
    )
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS = WEBHOOK_KINDS


class Outcome(NamedTuple):
    bundle: Bundle
    issued_because: str | None
    """None if the stored certificate was kept."""


def service_hosts(namespace: str) -> list[str]:
    return [f"{SERVICE}.{namespace}.svc", f"{SERVICE}.{namespace}", SERVICE]


def ensure(
    client: BlockingClient,
    namespace: str = names.SYSTEM_NAMESPACE,
    *,
    name: str = SECRET,
    extra_hosts: Sequence[str] = (),
    force: bool = False,
) -> Outcome:
    """Make or renew the Secret if need be, and fill in each `caBundle`. Safe to run again."""
    hosts = [*service_hosts(namespace), *extra_hosts]
    for _ in range(_ATTEMPTS - 1):
        try:
            return _ensure(client, namespace, name, hosts, force)
        except (AlreadyExistsError, ConflictError):
            continue  # another run wrote first; start from what it stored
    return _ensure(client, namespace, name, hosts, force)


def _ensure(
    client: BlockingClient, namespace: str, name: str, hosts: list[str], force: bool
) -> Outcome:
    now = datetime.now(UTC)
    stored = client.get(SECRETS, namespace, name)
    bundle = Bundle(*(b64decode(stored.data.get(key, "") if stored else "") for key in _KEYS))
    reason = renewal_reason(bundle, hosts, now) if stored else "there was none"
    if force:
        reason = reason or "renewal was asked for"
    if reason:
        bundle = renew(bundle, hosts, now)
        trust(client, bundle.ca)  # before any replica can serve the new certificate
        _store(client, namespace, name, stored, bundle)
    trust(client, bundle.ca)
    return Outcome(bundle, reason)


def _store(
    client: BlockingClient, namespace: str, name: str, stored: Data | None, bundle: Bundle
) -> None:
    texts = (bundle.ca, bundle.certificate, bundle.key)
    data = {key: b64encode(text).decode() for key, text in zip(_KEYS, texts, strict=True)}
    if stored:
        client.patch(SECRETS, stored, {"data": data}, unchanged=True)
    else:
        metadata = {"namespace": namespace, "name": name, "labels": _OURS}
        client.create(SECRETS, {"metadata": metadata, "data": data})


def trust(client: BlockingClient, ca: bytes) -> None:
    """Make `ca` the `caBundle` of each of our webhooks."""
    wanted = b64encode(ca).decode()
    for kind in WEBHOOK_KINDS:
        for configuration in filter(_is_ours, client.list(kind)):
            changes = [
                {"name": webhook.name, "clientConfig": {"caBundle": wanted}}
                for webhook in configuration.webhooks
                if webhook.client_config.ca_bundle != wanted
            ]
            if changes:
                client.patch(kind, configuration, {"webhooks": changes}, kind="strategic-merge")


def _is_ours(configuration: WebhookConfiguration) -> bool:
    meta = configuration.metadata
    return _OURS.items() <= meta.labels.items() or meta.name in _OPTIONAL
