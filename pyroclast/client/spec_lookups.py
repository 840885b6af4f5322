"""Checks that what the options of `run` name is there. A Job would only wait for it."""

import contextlib
from typing import Any

from pyroclast.api.core import CONFIG_MAPS, SECRETS
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.client.errors import InvalidError
from pyroclast.client.options import Mount
from pyroclast.kube import calls, submitting
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError, NotFoundError

_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Object)
_SOURCES: dict[str, Resource[Any]] = {"pvc": _CLAIMS, "configmap": CONFIG_MAPS, "secret": SECRETS}
_PRIORITY_WARNING = "spec.priorityClassName: "


def check_volumes(api: BlockingClient, namespace: str, mounts: list[Mount]) -> None:
    """One that the user may not read is taken to be there."""
    for kind, name in dict.fromkeys((each.kind, each.name) for each in mounts):
        try:
            api.send(calls.get(_SOURCES[kind], namespace, name))
        except NotFoundError:
            problem = f"there is no {_SOURCES[kind].kind} {name!r} in namespace {namespace}"
            raise InvalidError("volumes", problem) from None
        except ApiError:
            continue


def check_priority(api: BlockingClient, manifest: Json) -> None:
    """Few users may read PriorityClasses, but the webhook warns a dry run of a missing one."""
    if "priorityClassName" not in manifest["spec"]:
        return
    with contextlib.suppress(ApiError):  # The real request is refused likewise, and says why.
        response = api.respond(calls.create(JOBS, manifest, {"dryRun": "All"}))
        for text in submitting.warnings(response.headers.getlist("Warning")):
            if text.startswith(_PRIORITY_WARNING):
                raise InvalidError("priority", text.removeprefix(_PRIORITY_WARNING))
