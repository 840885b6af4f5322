"""A user's manifests, from a mapping, text or a file, checked before anything is sent."""

import math
import numbers
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroclast.api.limits import MAX_NESTING
from pyroclast.api.meta import Json, Resource
from pyroclast.client import arguments
from pyroclast.client.errors import InvalidError
from pyroclast.kube import submitting

Manifest = Mapping[str, Any] | str | os.PathLike[str]


def one_document(manifest: Manifest) -> Json:
    """A string is a path unless it has several lines or starts with `{`, as any manifest does."""
    if isinstance(manifest, Mapping):
        return {key: _plain(value, str(key), 0) for key, value in manifest.items()}
    if isinstance(manifest, str) and ("\n" in manifest or manifest.lstrip("\ufeff \t")[:1] == "{"):
        found = documents_in(manifest, "the text")
    elif isinstance(manifest, str | os.PathLike) and manifest:
        path = os.path.expanduser(manifest)  # noqa: PTH111 (Path's raises for an unknown user)
        found = documents_in(Path(path), os.fspath(manifest))
    else:
        raise InvalidError("manifest", f"{manifest!r:.60} is not a dict, YAML text or a path")
    if len(found) > 1:
        raise InvalidError("manifest", f"holds {len(found)} objects; submit one Job at a time")
    return found[0]


def documents_in(source: Path | str | bytes, where: str) -> list[Json]:
    """The documents in a file or a text. There is at least one."""
    from pyroclast.api.documents import read_documents

    try:
        found = read_documents(source.read_bytes() if isinstance(source, Path) else source)
    except OSError as error:
        problem = f"cannot read {where}: {error.strerror}"
    except ValueError as error:  # A `DocumentError`, or a path that no file can have.
        problem = f"{where}: {error}"
    else:
        if found:
            return found
        problem = f"{where} holds no objects"
    raise InvalidError("manifest", problem, problem)


def check(
    document: Json, resource: Resource[Any], namespace: str | None, given_as: str = "namespace"
) -> None:
    """It must be of this kind, have a name, and not contradict a `namespace` that was given."""
    wanted = f"{resource.api_version} {resource.kind}"
    version = document.get("apiVersion") or resource.api_version
    found = f"{version} {document.get('kind') or resource.kind}"
    if found != wanted:
        problem = f"expected {wanted}, found {found!r}; use `kubectl apply` for other kinds"
        field = "apiVersion" if found.endswith(f" {resource.kind}") else "kind"
        raise InvalidError(field, problem, problem)
    if fault := submitting.metadata_problem(document):
        field, _, problem = fault.partition(" ")
        raise InvalidError(field, problem, fault)
    if namespace and (own := document["metadata"].get("namespace")) and own != namespace:
        problem = f"is {own!r}, but {given_as} is {namespace!r}"
        raise InvalidError("metadata.namespace", problem, f"metadata.namespace {problem}")


def check_texts(document: Json) -> None:
    """The API server refuses a label or annotation such as `seed: 7` without saying which."""
    for part in ("labels", "annotations"):
        given = document["metadata"].get(part)
        for key, value in given.items() if isinstance(given, dict) else ():
            if not isinstance(value, str | None):
                raise InvalidError(f"metadata.{part}[{key:.320}]", "must be text; put it in quotes")


def _plain(value: Any, path: str, depth: int) -> Any:
    """A copy that JSON can hold. A path becomes text."""
    if depth > MAX_NESTING:
        raise InvalidError(path[:80], f"is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, Mapping):
        return {str(key): _plain(part, f"{path}.{key}", depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part, f"{path}[{at}]", depth + 1) for at, part in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return arguments.text(path, value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    raise InvalidError(path, f"{value!r:.60} is not text, a number, a list or a dict")
