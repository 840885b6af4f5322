"""Reads the objects of dynamic resource allocation, for commands that show devices."""

from collections import defaultdict
from collections.abc import Iterable

from pyroclast.api.meta import Resource, T
from pyroclast.api.resource_claims import ResourceClaim
from pyroclast.client.served import as_served
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError


def list_if_allowed(api: BlockingClient, kind: Resource[T], namespace: str = "") -> list[T] | None:
    """Empty in a cluster that lacks the kind, whatever the user's rights."""
    if (served := as_served(api, kind)) is None:
        return []
    try:
        return api.list(served, namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        return None


def devices_by_pod(claims: Iterable[ResourceClaim]) -> dict[str, list[str]]:
    """By a pod's UID, the IDs of the devices that are reserved for it."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for claim in claims:
        for user in claim.status.reserved_for:
            found[user.uid] += [each.id for each in claim.allocated]
    return found
