"""Turns on the admission of pods and PodGroups, as this version of Kubernetes best allows."""

import logging

import msgspec

from certs.secret import MUTATING_WEBHOOKS, POD_HOOKS, VALIDATING_WEBHOOKS
from manifests.init import gpu_names
from manifests.init.stored import covers, read, set_hooks
from manifests.source import pod_hooks, policies, submitter_hooks
from manifests.source.common import ADMISSION_INIT
from pyroclast.api import gpu_rules
from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient

log = logging.getLogger(__name__)

_KINDS = {
    kind: Resource(policies.API_VERSION, kind, plural, Object, namespaced=False)
    for kind, plural in (
        (policies.POLICY, "validatingadmissionpolicies"),
        (policies.BINDING, "validatingadmissionpolicybindings"),
    )
}
_ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", Object, False)


def ensure(client: BlockingClient, namespace: str) -> None:
    """The policies come first, as the webhook leaves their work to them."""
    stored = read(client, VALIDATING_WEBHOOKS, POD_HOOKS)
    if all(each["name"] != pod_hooks.GPUS for each in stored.get("webhooks", ())):
        return  # Pyroclast is being removed, or Volcano's installer has replaced it
    renamed = gpu_names.renamed(client, namespace)
    if has_cel := _serves_policies(client):
        _ensure_policies(client, namespace, renamed)
    metadata = {"annotations": {gpu_rules.RENAMED: ",".join(renamed) or None}}
    wanted = pod_hooks.matching(namespace, has_cel=has_cel)
    if set_hooks(client, VALIDATING_WEBHOOKS, stored, wanted, metadata):
        log.info("hooks for pods set", extra={"policies": has_cel, "renamed": renamed})
    if stored := read(client, MUTATING_WEBHOOKS, submitter_hooks.CONFIGURATION):
        wanted = submitter_hooks.matching(namespace, has_cel=has_cel)
        if set_hooks(client, MUTATING_WEBHOOKS, stored, wanted, {}):
            log.info("hook for PodGroups set")


def _serves_policies(client: BlockingClient) -> bool:
    found = msgspec.json.decode(client.send(calls.Call("GET", f"/apis/{policies.API_VERSION}")))
    return any(each["kind"] == policies.POLICY for each in found["resources"])


def _ensure_policies(client: BlockingClient, namespace: str, renamed: list[str]) -> None:
    """Each is owned by this process's ClusterRole, so Kubernetes deletes it after an uninstall."""
    role = client.get(_ROLES, "", ADMISSION_INIT)
    if role is None:
        return
    owner = _ROLES.owner_reference(role) | {"blockOwnerDeletion": False}
    for body in policies.objects(namespace) + policies.for_renamed(renamed, namespace):
        kind, name = _KINDS[body["kind"]], body["metadata"]["name"]
        stored = read(client, kind, name)
        body["metadata"]["ownerReferences"] = [owner]
        if name == policies.RENAMED and not renamed:
            if stored:
                client.delete(kind, parse(stored, Object))
        elif not covers(stored, body) and not _is_helms(stored):
            client.apply(kind, body)
            log.info("policy applied", extra={"kind": kind.kind, "object": name})


def _is_helms(stored: Json) -> bool:
    """The chart has the policies too. A second writer would make its next upgrade conflict."""
    return "meta.helm.sh/release-name" in stored.get("metadata", {}).get("annotations", ())
