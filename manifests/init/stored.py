"""Reading installed objects, and changing them only where they differ from what is wanted."""

from typing import Any

import msgspec

from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import NotFoundError


def set_hooks(
    client: BlockingClient, kind: Resource[Any], stored: Json, wanted: Json, metadata: Json
) -> bool:
    """Give each hook of a configuration its `wanted` fields. Returns whether that changed any."""
    hooks = {each["name"]: each for each in stored.get("webhooks", ())}
    changes = [
        {"name": name, **wanted[name]}
        for name, hook in hooks.items()
        if name in wanted and not covers(hook, wanted[name])
    ]
    if not changes and covers(stored["metadata"], metadata):
        return False
    body: Json = {"metadata": metadata}
    if changes:  # the hooks keep their order, or the next apply would find it changed
        body |= {"webhooks": changes, "$setElementOrder/webhooks": [{"name": n} for n in hooks]}
    client.patch(kind, parse(stored, Object), body, kind="strategic-merge", unchanged=True)
    return True


def read(client: BlockingClient, resource: Resource[Any], name: str, namespace: str = "") -> Json:
    try:
        return dict(msgspec.json.decode(client.send(calls.get(resource, namespace, name))))
    except NotFoundError:
        return {}


def covers(stored: Any, wanted: Any) -> bool:
    """Whether `stored` is `wanted`, apart from fields that others added, such as defaults."""
    if isinstance(wanted, dict):
        return all(covers((stored or {}).get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(stored or ()) == len(wanted) and all(map(covers, stored or (), wanted))
    return bool(stored == wanted)
