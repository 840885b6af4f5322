"""What the command line and the dashboard both need in order to write objects for a user."""

import re
from collections.abc import Iterable
from typing import Any

from pyroclast.api.meta import Json, Object, Resource

_SET_BY_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


def fits_path(name: str) -> bool:
    """Whether a name stays one segment of an API path."""
    return name not in (".", "..") and "/" not in name and name.isprintable()


def metadata_problem(document: Json) -> str | None:
    """Why a user's document does not say which object it is."""
    metadata = document.get("metadata")
    if not isinstance(metadata, dict) or not (metadata.get("name") or metadata.get("generateName")):
        return "metadata.name is missing"
    for field in ("name", "generateName", "namespace"):
        if not isinstance(metadata.get(field), str | None):
            return f"metadata.{field} must be text; put it in quotes"
    return None


def placed(document: Json, namespace: str) -> Json:
    """Without what a server wrote, so that the output of `-o yaml` can be submitted again."""
    metadata = {k: v for k, v in document["metadata"].items() if k not in _SET_BY_SERVER}
    metadata["namespace"] = metadata.get("namespace") or namespace
    rest = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "status")}
    return rest | {"metadata": metadata}


def warnings(headers: Iterable[str]) -> list[str]:
    """The texts in a response's `Warning` headers, such as those about misspelt fields."""
    return [re.sub(r"\\(.)", r"\1", text) for each in headers for text in _WARNING.findall(each)]


def command_namespace(target_namespace: str) -> str:
    """Where a Command lives: beside its target, or in `default` for a queue."""
    return target_namespace or "default"


def command(resource: Resource[Any], target: Object, action: str) -> Json:
    """A Command that asks the controllers to act on an object, and goes when the object does."""
    reference = resource.owner_reference(target)
    metadata = {
        "generateName": f"{target.metadata.name[:200].rstrip('.')}-{action.lower()}-",
        "namespace": command_namespace(target.metadata.namespace),
        "ownerReferences": [reference],
    }
    return {"metadata": metadata, "action": action, "target": reference}
