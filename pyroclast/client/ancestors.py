"""Finds the PodGroups of an object that owns them through others.

A LeaderWorkerSet's groups belong to its leader pods, and a RayService's to its RayClusters.
Operators name what they make after what they make it for, so only such owners are read.
"""

import re
from functools import cache

from pyroclast.api.meta import Object, OwnerReference, Resource
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.client.cluster import Cluster
from pyroclast.client.finder import Finder, Subject, is_kind

_MOST_OWNERS = 5
"""Owner references can form a loop."""
_API_VERSION = re.compile(r"(\w[\w.-]*/)?\w+")


def subjects_under(cluster: Cluster, namespace: str, kind: str, name: str) -> list[Subject]:
    """One for each such group. An owner that the user may not read ends the search above it."""
    finder = Finder(cluster, namespace)

    @cache
    def controller_of(api_version: str, kind: str, name: str) -> OwnerReference | None:
        if not (_API_VERSION.fullmatch(api_version) and kind.isalnum()):
            return None  # the API server stores any text there, and these go into a URL
        found = finder.get(Resource(api_version, kind, f"{kind.lower()}s", Object), name)
        return found.metadata.controller if found else None

    def highest_named(owner: OwnerReference | None) -> OwnerReference | None:
        named = None
        for _ in range(_MOST_OWNERS):
            if owner is None or not f"{owner.name}-".startswith(f"{name}-"):
                break
            if owner.name == name and is_kind(kind, owner.api_version, owner.kind):
                named = owner
            owner = controller_of(owner.api_version, owner.kind, owner.name)
        return named

    return [
        Subject(f"PodGroup {group.key} of {owner.kind} {name}", group)
        for group in finder.every(POD_GROUPS)
        if (owner := highest_named(group.metadata.controller))
    ]
