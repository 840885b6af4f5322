"""An admission request, and the verdict that a hook gives on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from admission.problems import Problem
from admission.resource_groups import ResourceGroup
from admission.settings import Settings
from pyroclast.api.cronjob import CronJob
from pyroclast.api.gpu_rules import Right
from pyroclast.api.jobflow import JobTemplate
from pyroclast.api.meta import Json, M, Model, parse
from pyroclast.api.questions import Question
from pyroclast.api.queue import Queue

Queues = dict[str, Queue]


class User(Model):
    username: str = ""
    uid: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str]] | None = None


class Options(Model):
    field_validation: str = "Warn"


class Kind(Model):
    group: str = ""
    kind: str = ""


class Request(Model):
    uid: str
    operation: str = "CREATE"
    kind: Kind = msgspec.field(default_factory=Kind)
    name: str = ""
    namespace: str = ""
    user_info: User = msgspec.field(default_factory=User)
    object: Json | None = None
    old_object: Json | None = None
    options: Options | None = None
    dry_run: bool = False

    def new(self, model: type[M]) -> M:
        """The object as sent. If it does not fit `model`, the error becomes the refusal."""
        return parse(self.object or {}, model)

    def old(self, model: type[M]) -> M | None:
        """The stored object. One that is unreadable counts as absent, so it can be corrected."""
        try:
            return parse(self.old_object, model) if self.old_object else None
        except msgspec.ValidationError:
            return None

    def drop_bookkeeping(self) -> None:
        """Remove `managedFields`, which is half of a small object. No hook reads or patches it."""
        for each in (self.object, self.old_object):
            if isinstance(metadata := _part(each, ("metadata",)), dict):
                metadata.pop("managedFields", None)

    def keeps(self, *path: str) -> bool:
        """Whether this is an update that leaves that part of the object as it is."""
        if self.operation != "UPDATE":
            return False
        return bool(_part(self.object, path) == _part(self.old_object, path))


def _part(data: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


@dataclass
class Verdict:
    """Admits the object unless it has problems."""

    problems: list[Problem] = field(default_factory=list)
    """A problem without a field makes the answer Forbidden rather than Invalid."""
    warnings: list[Problem] = field(default_factory=list)
    changed: Json | None = None
    """The object as a mutating hook wants it stored."""


@dataclass(frozen=True)
class TemplateReport:
    """What the API server says of a pod template. Paths start inside the template."""

    problems: tuple[Problem, ...] = ()
    unknown_fields: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()


class Lookups(Protocol):
    """What rules need to know about the cluster. Each may raise a `KubeError`."""

    def queues(self, *, exact: bool) -> Queues:
        """All queues. Unless `exact`, a large or busy cluster's list may be a second old."""

    def namespace_annotations(self, name: str) -> dict[str, str]: ...

    def job_templates(self, namespace: str) -> dict[str, JobTemplate]: ...

    def priorities(self) -> dict[str, int]:
        """The value of each PriorityClass."""

    def may_update_queue(self, user: User, name: str) -> bool: ...

    def check_template(self, template: Json) -> TemplateReport: ...


class GpuLookups(Protocol):
    """What the rules on GPUs need to know. Each may raise a `KubeError`."""

    def has_right(self, user: User, right: Right) -> bool: ...

    def namespace_labels(self, name: str) -> dict[str, str]: ...

    def renamed_gpu_resources(self) -> list[str]: ...


class Questions(Protocol):
    def ask(self, user: User, scheduler: str, question: Question) -> str | None:
        """The scheduler's answer as JSON; None if the user may not have it."""


@dataclass(frozen=True)
class Context:
    settings: Settings
    lookups: Lookups
    resource_groups: Callable[[], list[ResourceGroup]] = list
    """The current content of `--admission-conf`."""
    cron_job: Callable[[str, str], CronJob | None] = lambda _namespace, _name: None
    """Reads a CronJob from the API server, to catch a run created late. Offline checks skip it."""
    gpus: GpuLookups | None = None
    """None in offline checks, which submit no pods."""
    record_outcome: Callable[[str, str], None] = lambda _namespace, _name: None
    """Stores in its Job how a pod ended, if it has. Offline checks delete no pods."""
    questions: Questions | None = None
    """None in offline checks, which ask nothing."""
