"""Finds out whether a cluster has a kind. Every user may ask that."""

import contextlib
from dataclasses import replace

import msgspec

from pyroclast.api.meta import Json, Resource, T
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import NotFoundError


def as_served(api: BlockingClient, resource: Resource[T]) -> Resource[T] | None:
    """The kind in the newest of its versions that the server has; None if it has none of them."""
    for version in (resource.api_version, *resource.older_versions):
        with contextlib.suppress(NotFoundError):
            listed = msgspec.json.decode(api.send(calls.Call("GET", f"/apis/{version}")), type=Json)
            if any(each["name"] == resource.plural for each in listed.get("resources") or ()):
                return replace(resource, api_version=version)
    return None


def versions_of(api: BlockingClient, group: str) -> list[str]:
    """As `v1`."""
    try:
        found = msgspec.json.decode(api.send(calls.Call("GET", f"/apis/{group}")), type=Json)
    except NotFoundError:
        return []
    return [each["version"] for each in found.get("versions") or ()]
