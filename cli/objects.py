"""Reading, creating and deleting objects for a user. They travel whole, as plain data."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import typer

from cli.common import FAILURE, CliError, Cluster, read_file, warn
from pyroclast.api.command import COMMANDS
from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.kube import calls, submitting
from pyroclast.kube.errors import ApiError, NotFoundError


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
        if not submitting.fits_path(part):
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
        return send(cluster, call)
    except NotFoundError as error:
        raise _missing(error, resource, "") from None


def send(cluster: Cluster, call: calls.Call) -> Json:
    """Make a write, and pass on the server's warnings."""
    response = cluster.client.respond(call)
    for text in submitting.warnings(response.headers.getlist("Warning")):
        warn(text)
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


def from_file(
    cluster: Cluster, path: str, resource: Resource[Any], namespace: str | None
) -> list[Json]:
    """A file's objects, each with its namespace. All are checked before any is used."""
    documents = read_file(path)
    for number, document in enumerate(documents, 1):
        if problem := _problem(document, resource, namespace):
            where = "standard input" if path == "-" else path
            raise CliError(f"{where}: object {number}: {problem}")
    return [submitting.placed(document, cluster.namespace(namespace)) for document in documents]


def _problem(document: Json, resource: Resource[Any], namespace: str | None) -> str | None:
    wanted = f"{resource.api_version} {resource.kind}"
    found = "{} {}".format(
        document.get("apiVersion") or resource.api_version, document.get("kind") or resource.kind
    )
    if found != wanted:
        return f"expected {wanted}, found {found!r}; use `kubectl apply` for other kinds"
    if problem := submitting.metadata_problem(document):
        return problem
    if namespace and (own := document["metadata"].get("namespace")) and own != namespace:
        return f"metadata.namespace is {own!r}, but --namespace is {namespace!r}"
    return None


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
