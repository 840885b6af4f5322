"""The cluster as one viewer may see it. Pages get all their data through this."""

from dataclasses import dataclass
from typing import Any

import msgspec
from werkzeug.exceptions import BadRequest, Forbidden

from dashboard.access import Viewer
from dashboard.answers import Answers
from dashboard.mirror import Kind, Mirror, Row
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.meta import Resource, T
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.questions import Answer, Question
from pyroclast.api.scheduler_state import Entry, Table, config_map_name, decode_records
from pyroclast.kube import calls
from pyroclast.kube.submitting import fits_path

_STATE = config_map_name(names.SCHEDULER_NAME)


@dataclass(frozen=True)
class Sight:
    viewer: Viewer
    _mirror: Mirror
    _answers: Answers

    def may_list(self, kind: Kind[Any], namespace: str = "") -> bool:
        return self.viewer.may("list", kind.resource, checked(namespace))

    def rows(self, kind: Kind[Row], namespace: str = "") -> list[Row]:
        if not self.may_list(kind, namespace):
            raise Forbidden(_refusal(kind.resource, namespace))
        return self._mirror.rows(kind, namespace)

    def rows_if_allowed(self, kind: Kind[Row], namespace: str = "") -> list[Row] | None:
        return self.rows(kind, namespace) if self.may_list(kind, namespace) else None

    def rows_if_served(self, kind: Kind[Row], namespace: str = "") -> list[Row] | None:
        """Empty if the cluster lacks the kind, and None if it may not be listed."""
        if (served := self._mirror.as_served(kind)) is None:
            return []
        may = self.may_list(served, namespace) and self._mirror.may_list(served, namespace)
        return self._mirror.rows(served, namespace) if may else None

    def get(self, resource: Resource[T], namespace: str, name: str) -> T:
        return msgspec.json.decode(self.raw(resource, namespace, name), type=resource.model)

    def raw(self, resource: Resource[Any], namespace: str, name: str) -> bytes:
        return self.viewer.client.send(calls.get(resource, checked(namespace), checked(name)))

    def ask(self, question: Question, scheduler: str = "") -> Answer | None:
        """The scheduler's answer, or None if it takes a while. Viewers share answers."""
        rights = (self.viewer.may(verb, POD_GROUPS, question.namespace) for verb in ("list", "get"))
        if not question.is_empty and not any(rights):
            raise Forbidden(_refusal(POD_GROUPS, question.namespace))
        return self._answers.get(self.viewer, question, scheduler)

    def scheduler_state(self, table: Table[Entry]) -> dict[str, Entry] | None:
        """A table that the scheduler keeps in its ConfigMap. None if the viewer may not read it."""
        if not self.viewer.may("get", CONFIG_MAPS, names.SYSTEM_NAMESPACE, _STATE):
            return None
        stored = self.viewer.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, _STATE)
        return table.read(decode_records(stored))


def checked(name: str) -> str:
    if not fits_path(name):
        raise BadRequest(f"{name[:80]!r} is not a valid name.")
    return name


def _refusal(resource: Resource[Any], namespace: str) -> str:
    if not resource.namespaced:
        return f"You may not list {resource.kind}s."
    where = f"namespace {namespace}" if namespace else "all namespaces"
    return f"You may not list {resource.kind}s in {where}. Enter a namespace in which you may."
