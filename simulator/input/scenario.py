"""What is to be simulated: objects with their times of arrival, and the scheduler's settings."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from controllers.workload.owners import Owner
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, NAMESPACES
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, Resource, object_key
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from scheduler.config.parsing import default_text
from scheduler.engine.loop import KINDS
from scheduler.plugins import catalogue
from simulator.input.tables import USUAL_ENCODINGS

SERVICE_KINDS = tuple(
    Resource("apps/v1", kind, f"{kind.lower()}s", Owner)
    for kind in ("Deployment", "ReplicaSet", "StatefulSet")
)
WORK_KINDS: tuple[Resource[Any], ...] = (JOBS, POD_GROUPS, PODS, *SERVICE_KINDS)


@cache
def engine_kinds() -> tuple[Resource[Any], ...]:
    """What the live scheduler watches, in the order in which it first reads them."""
    return tuple(dict.fromkeys((*catalogue.watched(), *KINDS)))


@cache
def known_kinds() -> dict[tuple[str, str], Resource[Any]]:
    """The kinds that can be simulated, by API group and kind.

    Where a scheduler plugin has its own model of a kind, that model is used.
    """
    found: dict[tuple[str, str], Resource[Any]] = {}
    for each in (*engine_kinds(), NAMESPACES, CONFIG_MAPS, *WORK_KINDS):
        found.setdefault((each.group, each.kind), each)
    return found


@dataclass(frozen=True)
class Document:
    resource: Resource[Any]
    body: Json
    source: str
    """Where it was read, for messages."""
    at: float = 0
    """Seconds after the start."""
    label: str = ""
    """What a trace calls it, which need not be a name that Kubernetes allows."""

    @property
    def metadata(self) -> Json:
        metadata: Json = self.body["metadata"]
        return metadata

    @property
    def key(self) -> str:
        return object_key(self.metadata.get("namespace", ""), self.metadata["name"])

    @property
    def stored(self) -> bool:
        """Whether it was read from a cluster. If so it skips admission, and may be running
        already."""
        return bool(self.metadata.get("uid"))

    def __str__(self) -> str:
        return f"{self.source}: {self.resource.kind} {self.label or self.metadata['name']}"


@dataclass
class Scenario:
    name: str = "As given"
    documents: list[Document] = field(default_factory=list)
    configuration: str = field(default_factory=default_text)
    configuration_source: str = "the default configuration"
    start: float | None = None
    """When the snapshot was taken, in Unix seconds."""
    records: dict[str, Json] = field(default_factory=dict)
    scheduler_names: tuple[str, ...] = (names.SCHEDULER_NAME,)
    run_time: float | None = None
    """The run time of batch pods that declare none. Without it they never end."""
    until: float | None = None
    encodings: tuple[str, ...] = USUAL_ENCODINGS
    """The encodings that a trace may be in."""
    notes: list[str] = field(default_factory=list)

    def latest(self, resource: Resource[Any]) -> dict[str, Document]:
        """By key, the last document given for each object of a kind."""
        return {each.key: each for each in self.documents if each.resource is resource}
