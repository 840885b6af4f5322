"""Reading, creating and deleting objects for a user. They travel whole, as plain data."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import typer

from cli.common import FAILURE, CliError, Cluster, read_file, warn
from pyroclast.api.command import COMMANDS
from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError, NotFoundError

_SET_BY_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


def fetch(cluster: Cluster, resource: Resource[Any], namespace: str, name: str) -> Json:
    _check_path(namespace, name)
    try:
        body = cluster.client.send(calls.get(resource, namespace, name))
    except NotFoundError as error:
        raise _missing(error, resource, namespace) from None
    return msgspec.json.decode(body, type=Json)


def fetch_all(
    cluster: Cluster, resource: Resource[Any], namespace: str = "", **query: str
) -> list[Json]:
    _check_path(namespace)
    header = {"apiVersion": resource.api_version, "kind": resource.kind}
    try:
        items = cluster.client.items(resource, namespace, **query)
        return [header | msgspec.json.decode(item, type=Json) for item in items]
    except NotFoundError as error:
        raise _missing(error, resource, "") from None


def _check_path(*parts: str) -> None:
    for part in parts:
        if part in (".", "..") or "/" in part or not part.isprintable():
            raise CliError(f"{part!r} is not a valid name")


def _missing(error: NotFoundError, resource: Resource[Any], namespace: str) -> CliError:
    if error.reason != "NotFound" or "the requested resource" in str(error):
        kind = f"{resource.plural}.{resource.group}".rstrip(".")
        return CliError(f"this cluster does not serve {kind}; is Pyroclast installed?")
    inside = namespace and resource.namespaced
    return CliError(f"{error} in namespace {namespace}" if inside else str(error))


def create(cluster: Cluster, resource: Resource[Any], body: Json, dry_run: bool = False) -> Json:
    """Create an object and pass on the server's warnings, such as those of misspelt fields."""
    _check_path(body["metadata"].get("namespace", ""))
    call = calls.create(resource, body, {"dryRun": "All" if dry_run else ""})
    try:
        response = cluster.client.respond(call)
    except NotFoundError as error:
        raise _missing(error, resource, "") from None
    for header in response.headers.getlist("Warning"):
        for text in _WARNING.findall(header):
            warn(re.sub(r"\\(.)", r"\1", text))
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
    target = parse(stored, Object)
    reference = resource.owner_reference(target)
    metadata = {
        "generateName": f"{target.metadata.name[:200].rstrip('.')}-{action.lower()}-",
        "namespace": target.metadata.namespace or "default",
        "ownerReferences": [reference],
    }
    create(cluster, COMMANDS, {"metadata": metadata, "action": action, "target": reference})


def from_file(
    cluster: Cluster, path: str, resource: Resource[Any], namespace: str | None
) -> list[Json]:
    """A file's objects, each with its namespace. All are checked before any is used."""
    documents = read_file(path)
    for number, document in enumerate(documents, 1):
        if problem := _problem(document, resource, namespace):
            where = "standard input" if path == "-" else path
            raise CliError(f"{where}: object {number}: {problem}")
    return [_placed(document, cluster.namespace(namespace)) for document in documents]


def _problem(document: Json, resource: Resource[Any], namespace: str | None) -> str | None:
    wanted = f"{resource.api_version} {resource.kind}"
    found = "{} {}".format(
        document.get("apiVersion") or resource.api_version, document.get("kind") or resource.kind
    )
    if found != wanted:
        return f"expected {wanted}, found {found!r}; use `kubectl apply` for other kinds"
    metadata = document.get("metadata")
    if not isinstance(metadata, dict) or not (metadata.get("name") or metadata.get("generateName")):
        return "metadata.name is missing"
    for field in ("name", "generateName", "namespace"):
        if not isinstance(metadata.get(field), str | None):
            return f"metadata.{field} must be text; put it in quotes"
    if namespace and (own := metadata.get("namespace")) and own != namespace:
        return f"metadata.namespace is {own!r}, but --namespace is {namespace!r}"
    return None


def _placed(document: Json, namespace: str) -> Json:
    """Without what a server wrote, so that the output of `-o yaml` can be submitted again."""
    metadata = {k: v for k, v in document["metadata"].items() if k not in _SET_BY_SERVER}
    metadata["namespace"] = metadata.get("namespace") or namespace
    rest = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "status")}
    return rest | {"metadata": metadata}


def for_each(documents: Sequence[Json], act: Callable[[Json], None]) -> None:
    """Act on every object, even after one is refused, and fail at the end if any was."""
    failed = False
    for document in documents:
        try:
            act(document)
        except (ApiError, CliError) as error:
            metadata = document["metadata"]
            name = metadata.get("name") or metadata.get("generateName")
            warn(f"{name}: {error}" if len(documents) > 1 else error, "Error")
            failed = True
    if failed:
        raise typer.Exit(FAILURE)
