"""What a Job plugin is, and the host names that several of them hand out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from controllers.job.draft import Draft
from controllers.job.job_pods import pod_name
from controllers.job.record import Slot
from pyroclast.api import names
from pyroclast.api.job import Job, Task
from pyroclast.api.job_plugins import Arguments
from pyroclast.api.meta import Json, Resource

A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Owned:
    """An object that lives as long as one run of the Job. It has a `spec` or `data`."""

    resource: Resource[Any]
    name: str
    spec: Json = field(default_factory=dict)
    """Set at creation."""
    data: dict[str, str] = field(default_factory=dict, repr=False)
    """Kept up to date."""
    initial_data: Callable[[], dict[str, str]] | None = None
    """Makes more data, at creation only."""


class Plugin(ABC, Generic[A]):
    def __init__(self, job: Job, arguments: A) -> None:
        self.job = job
        self.arguments = arguments

    @abstractmethod
    def shape(self, draft: Draft) -> None:
        """Change a pod that is about to be created."""

    def objects(self) -> list[Owned]:
        return []

    def task(self, name: str) -> Task | None:
        return next((task for task in self.job.spec.tasks if task.name == name), None)

    def replicas(self, name: str) -> int:
        task = self.task(name)
        return task.replicas if task else 0

    def selector(self) -> dict[str, str]:
        """The labels of all the Job's pods."""
        meta = self.job.metadata
        return {names.JOB_NAME: meta.name, names.JOB_NAMESPACE: meta.namespace}

    def host(self, task: Task, ordinal: int) -> str:
        spec = task.template.get("spec") or {}
        hostname = spec.get("hostname") or pod_name(self.job, Slot(task.name, ordinal))
        return f"{hostname}.{spec.get('subdomain') or self.job.metadata.name}"

    def hosts(self, task: Task) -> list[str]:
        """The task's distinct hosts: just one if its template fixes the hostname."""
        return list(dict.fromkeys(self.host(task, ordinal) for ordinal in range(task.replicas)))
