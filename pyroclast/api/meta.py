"""What every object shares: metadata, selectors, and the description of its REST resource.

The structs model only the fields that Pyroclast reads. They are for reading: change a stored
object with a patch, never by writing a struct back whole.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar

import msgspec

Json = dict[str, Any]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Model(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """A piece of an API object. Every field has a default, as in the Kubernetes API.

    The garbage collector does not follow these, so one must never be part of a cycle.
    """


def doc(description: str, *, required: bool = False, **schema: Any) -> msgspec.Meta:
    """Describe a field for its CRD. `schema` keywords bind the API server, not the decoder."""
    return msgspec.Meta(
        description=description, extra={"required": required}, extra_json_schema=schema
    )


class OwnerReference(Model):
    api_version: Annotated[str, doc("API version of the object.", required=True)] = ""
    kind: Annotated[str, doc("Kind of the object.", required=True)] = ""
    name: Annotated[str, doc("Name of the object.", required=True)] = ""
    uid: Annotated[str, doc("UID of the object.", required=True)] = ""
    controller: Annotated[bool, doc("Whether the object is the managing controller.")] = False
    block_owner_deletion: Annotated[bool, doc("Whether foreground deletion waits.")] = False


class ObjectMeta(Model):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[OwnerReference] = []

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    @property
    def created(self) -> float:
        """Creation time in Unix seconds."""
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0

    def annotation_or_label(self, name: str) -> str | None:
        return self.annotations.get(name, self.labels.get(name))


class Object(Model):
    """Any stored object. Alone, it reads just the metadata of a kind."""

    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)

    @property
    def key(self) -> str:
        return object_key(self.metadata.namespace, self.metadata.name)


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def split_key(key: str) -> tuple[str, str]:
    """The namespace (empty for cluster scope) and name in a key."""
    namespace, _, name = key.rpartition("/")
    return namespace, name


class Requirement(Model):
    key: Annotated[str, doc("The label to test.", required=True)] = ""
    operator: Annotated[str, doc("In, NotIn, Exists or DoesNotExist.", required=True)] = ""
    values: Annotated[list[str], doc("The values for In and NotIn.")] = []

    def matches(self, labels: dict[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                return self._compares(value or "")
        return False

    def _compares(self, value: str) -> bool:
        if len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, self.values[0]))):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0


class LabelSelector(Model):
    match_labels: Annotated[dict[str, str], doc("Labels that must all be present.")] = {}
    match_expressions: Annotated[list[Requirement], doc("Tests that must all pass.")] = []

    def matches(self, labels: dict[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


T = TypeVar("T", bound=Object)
M = TypeVar("M")


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    type: str
    json_path: str
    wide: bool = False


AGE = Column("AGE", "date", ".metadata.creationTimestamp")


@dataclass(frozen=True)
class Resource(Generic[T]):
    """Where a kind lives in the API and how to read it. The last three fields shape its CRD."""

    api_version: str
    kind: str
    plural: str
    model: type[T]
    namespaced: bool = True
    older_versions: tuple[str, ...] = field(default=(), kw_only=True)
    """Where older servers have it, with the same fields. Only informers look there."""
    optional: bool = field(default=False, kw_only=True)
    """Whether a server may lack it. An informer then holds no objects, and looks again later."""
    short_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    status_subresource: bool = False

    @cached_property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    def owner_reference(self, owner: Object) -> Json:
        """The reference that makes `owner` the controller of another object."""
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "name": owner.metadata.name,
            "uid": owner.metadata.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }

    def is_target_of(self, reference: OwnerReference) -> bool:
        return (
            reference.kind == self.kind and reference.api_version.rpartition("/")[0] == self.group
        )


def parse(data: Any, model: type[M]) -> M:
    """Read plain data as `model`, taking null for absent. Raises `msgspec.ValidationError`."""
    return msgspec.convert(without_nulls(data), model)


def without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        kept = {}
        for key, value in data.items():
            if value is not None:
                kept[key] = value if isinstance(value, str) else without_nulls(value)
        return kept
    if isinstance(data, list):
        return list(map(without_nulls, data))
    return data


def to_json(value: msgspec.Struct) -> Json:
    """A struct as plain data, without its defaults."""
    data: Json = msgspec.to_builtins(value)
    return data


def moment(seconds: float) -> datetime:
    """Unix seconds as the API stores times: UTC, whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)


def rfc3339(seconds: float) -> str:
    return moment(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")
