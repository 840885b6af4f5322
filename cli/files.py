"""The objects in a file that `-f` names, and acting on each of several objects."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import typer

from cli.common import FAILURE, CliError, Cluster, read_file, warn
from pyroclast.api.meta import Json, Resource
from pyroclast.client import manifests
from pyroclast.client.errors import InvalidError
from pyroclast.kube import submitting
from pyroclast.kube.errors import ApiError

_Item = TypeVar("_Item")


def from_file(
    cluster: Cluster, path: str, resource: Resource[Any], namespace: str | None
) -> list[Json]:
    """A file's objects, each with its namespace. All are checked before any is used."""
    documents = read_file(path)
    for number, document in enumerate(documents, 1):
        try:
            manifests.check(document, resource, namespace, "--namespace")
        except InvalidError as error:
            where = "standard input" if path == "-" else path
            raise CliError(f"{where}: object {number}: {error}") from None
    return [submitting.placed(document, cluster.namespace(namespace)) for document in documents]


def _name_in(document: Any) -> str:
    metadata = document["metadata"]
    return str(metadata.get("name") or metadata.get("generateName"))


def for_each(
    items: Sequence[_Item],
    act: Callable[[_Item], None],
    name_of: Callable[[_Item], str] = _name_in,
) -> None:
    """Act on every object, even after one is refused, and fail at the end if any was."""
    failed = False
    for item in items:
        try:
            act(item)
        except (ApiError, InvalidError, CliError) as error:
            warn(f"{name_of(item)}: {error}" if len(items) > 1 else error, "Error")
            failed = True
    if failed:
        raise typer.Exit(FAILURE)
