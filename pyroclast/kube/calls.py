"""API calls as values, so that the asyncio client and the blocking one send the same requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote, urlencode

import msgspec

from pyroclast.api.meta import Json, Model, Object, Resource

PAGE_SIZE = 500
PatchType = Literal["merge", "strategic-merge", "json"]
Query = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: str
    body: Any = None
    query: Query = field(default_factory=dict)
    content_type: str = "application/json"
    any_version: bool = False
    """Whether it changes an existing object whatever that object's resource version."""

    @property
    def target(self) -> str:
        query = urlencode({name: value for name, value in self.query.items() if value})
        return f"{self.path}?{query}" if query else self.path

    @property
    def payload(self) -> bytes | None:
        return None if self.body is None else msgspec.json.encode(self.body)


class _PageMeta(Model):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(Model):
    """One page of a list, with its items undecoded so that a bad one spoils only itself."""

    metadata: _PageMeta = msgspec.field(default_factory=_PageMeta)
    items: list[msgspec.Raw] | None = None


def path(resource: Resource[Any], namespace: str = "", name: str = "", sub: str = "") -> str:
    parts = ["apis" if resource.group else "api", resource.api_version]
    if namespace and resource.namespaced:
        parts += ["namespaces", quote(namespace, safe="")]
    parts += [resource.plural, quote(name, safe=""), sub]
    return "/" + "/".join(part for part in parts if part)


def get(resource: Resource[Any], namespace: str, name: str) -> Call:
    if not name:
        raise ValueError(f"a {resource.kind} needs a name")
    return Call("GET", path(resource, namespace, name))


def page(resource: Resource[Any], namespace: str, query: Query, token: str) -> Call:
    paging = {"limit": str(PAGE_SIZE), "continue": token}
    return Call("GET", path(resource, namespace), query={**paging, **query})


def create(resource: Resource[Any], body: Json, query: Query) -> Call:
    body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
    return Call("POST", path(resource, body.get("metadata", {}).get("namespace", "")), body, query)


def patch(
    resource: Resource[Any], target: Object, body: Any, sub: str, kind: PatchType, unchanged: bool
) -> Call:
    """Patch `target` and not a later object of its name; if `unchanged`, only this version."""
    meta = target.metadata
    if kind == "json":
        # A failed `test` would be an error like any other. A changed UID reads as a conflict.
        body = [*body, {"op": "replace", "path": "/metadata/uid", "value": meta.uid}]
        if unchanged:
            version = meta.resource_version
            body.append({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
    else:
        guard = {"uid": meta.uid} | (
            {"resourceVersion": meta.resource_version} if unchanged else {}
        )
        body = {**body, "metadata": {**body.get("metadata", {}), **guard}}
    where = path(resource, meta.namespace, meta.name, sub)
    return Call("PATCH", where, body, {}, f"application/{kind}-patch+json", not unchanged)


def apply(resource: Resource[Any], body: Json, manager: str) -> Call:
    """A forced server-side apply."""
    meta = body["metadata"]
    return Call(
        "PATCH",
        path(resource, meta.get("namespace", ""), meta["name"]),
        {"apiVersion": resource.api_version, "kind": resource.kind, **body},
        {"fieldManager": manager, "force": "true"},
        "application/apply-patch+yaml",
    )


def delete(resource: Resource[Any], target: Object, options: Json) -> Call:
    """Delete `target` and not a later object of its name."""
    meta = target.metadata
    if not meta.name:
        raise ValueError(f"a {resource.kind} needs a name")
    guard = {"preconditions": {"uid": meta.uid}} if meta.uid else {}
    body = {"propagationPolicy": "Background", **guard, **options}
    any_version = "resourceVersion" not in body.get("preconditions", ())
    return Call("DELETE", path(resource, meta.namespace, meta.name), body, any_version=any_version)


def retry_delay(code: int, retry_after: str | None) -> float | None:
    """How long the server asks us to wait before sending the same call again, if it does."""
    if code != 429 and (code < 500 or retry_after is None):
        return None
    return min(float(retry_after), 10.0) if retry_after and retry_after.isdecimal() else None
