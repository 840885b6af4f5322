"""Reading, creating and deleting objects for a user. They travel whole, as plain data."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from pyroclast.api.command import COMMANDS
from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import InvalidError
from pyroclast.kube import calls, submitting
from pyroclast.kube.errors import ApiError, KubeError, NotFoundError

_WRONG_METADATA = re.compile(r"cannot unmarshal (\w+) into Go struct field ObjectMeta\.(\w+)")


def read(cluster: Cluster, resource: Resource[Any], namespace: str, name: str) -> bytes:
    _check_path(namespace, name)
    try:
        return cluster.client.send(calls.get(resource, namespace, name))
    except NotFoundError as error:
        raise _missing(error, resource, namespace) from None


def read_all(
    cluster: Cluster, resource: Resource[Any], namespace: str = "", **query: str
) -> Iterator[bytes]:
    _check_path(namespace)
    try:
        yield from cluster.client.items(resource, namespace, **query)
    except NotFoundError as error:
        raise _missing(error, resource, "") from None


def fetch(cluster: Cluster, resource: Resource[Any], namespace: str, name: str) -> Json:
    return msgspec.json.decode(read(cluster, resource, namespace, name), type=Json)


def fetch_all(
    cluster: Cluster, resource: Resource[Any], namespace: str = "", **query: str
) -> list[Json]:
    header = {"apiVersion": resource.api_version, "kind": resource.kind}
    items = read_all(cluster, resource, namespace, **query)
    return [header | msgspec.json.decode(item, type=Json) for item in items]


def _check_path(namespace: str, name: str = "") -> None:
    for field, part in (("namespace", namespace), ("name", name)):
        if not submitting.fits_path(part):
            problem = f"{part!r} is not a valid name"
            raise InvalidError(field, problem, problem)


def _missing(error: NotFoundError, resource: Resource[Any], namespace: str) -> KubeError:
    if error.reason != "NotFound" or "the requested resource" in str(error):
        kind = f"{resource.plural}.{resource.group}".rstrip(".")
        message = f"this cluster does not serve {kind}; is Pyroclast installed?"
        return ApiError(error.code, error.reason, message, {})
    inside = namespace and resource.namespaced
    return not_found(f"{error} in namespace {namespace}" if inside else str(error))


def not_found(message: str) -> NotFoundError:
    return NotFoundError(404, "NotFound", message, {})


def create(
    cluster: Cluster,
    resource: Resource[Any],
    body: Json,
    dry_run: bool = False,
    warnings: list[str] | None = None,
) -> Json:
    """Create an object. The server's warnings are passed on, and added to `warnings`."""
    _check_path(body["metadata"].get("namespace", ""))
    call = calls.create(resource, body, {"dryRun": "All" if dry_run else ""})
    try:
        return send(cluster, call, warnings)
    except NotFoundError as error:
        raise _missing(error, resource, "") from None
    except ApiError as error:
        raise _naming_the_field(error, body) from None


def _naming_the_field(error: ApiError, body: Json) -> KubeError:
    if error.code == 400 and (wrong := _WRONG_METADATA.search(str(error))):
        return InvalidError(f"metadata.{wrong[2]}", f"cannot hold a {wrong[1]}", str(error))
    # The API server gives the field `<nil>` to a remark about the object as a whole.
    named = [cause for cause in error.causes if cause.get("field", "<nil>") != "<nil>"]
    if error.code == 422 and named:
        # A wrong value spoils the defaults that come from it. The user's own field is the cause.
        cause = next((each for each in named if _has(body, each["field"])), named[0])
        return InvalidError(cause["field"], cause.get("message", ""), str(error))
    return error


def _has(body: Any, field: str) -> bool:
    """Kubernetes 1.23 leaves a list's index out of a field's path. Then any item will do."""
    found = [body]
    for step in re.findall(r"[^.\[\]]+", field):
        lists = [each for each in found if isinstance(each, list)]
        found += [item for each in lists for item in each]
        found = [each[step] for each in found if isinstance(each, dict) and step in each]
        if step.isdecimal():
            found += [each[int(step)] for each in lists if int(step) < len(each)]
    return bool(found)


def send(cluster: Cluster, call: calls.Call, warnings: list[str] | None = None) -> Json:
    """Make a write, and pass on the server's warnings, such as those of misspelt fields."""
    response = cluster.client.respond(call)
    for text in submitting.warnings(response.headers.getlist("Warning")):
        cluster.warn(text)
        if warnings is not None:
            warnings.append(text)
    return msgspec.json.decode(response.data, type=Json)


def delete(cluster: Cluster, resource: Resource[Any], namespace: str, name: str) -> None:
    _check_path(namespace, name)
    target = parse({"metadata": {"namespace": namespace, "name": name}}, Object)
    try:
        cluster.client.send(calls.delete(resource, target, {}))
    except NotFoundError as error:
        raise _missing(error, resource, namespace) from None


def send_command(cluster: Cluster, resource: Resource[Any], stored: Json, action: str) -> None:
    """Ask the controllers to act on an object. The Command goes when the object does."""
    create(cluster, COMMANDS, submitting.command(resource, parse(stored, Object), action))
