"""What the client raises beyond `pyroclast.kube.errors`. `KubeError` is the base of them all."""

from typing import TYPE_CHECKING

from pyroclast.kube.errors import KubeError

if TYPE_CHECKING:
    from pyroclast.client.info import JobInfo


class InvalidError(KubeError, ValueError):
    """An argument or a field of a manifest is wrong. Nothing was stored."""

    def __init__(self, field: str, problem: str, message: str = "") -> None:
        super().__init__(field, problem, message)
        self.field = field
        """An argument, such as `gpus`, or a path, such as `spec.tasks[0].replicas`."""
        self.problem = problem
        self._message = message

    def __str__(self) -> str:
        """The cluster's own words if it was the cluster that refused."""
        return self._message or f"{self.field}: {self.problem}"


class JobFailedError(KubeError):
    """The Job ended without completing: it failed, or was terminated, suspended or deleted."""

    def __init__(self, message: str, job: "JobInfo", deleted: bool = False) -> None:
        super().__init__(message, job, deleted)
        self.job = job
        """The Job as it was last seen."""
        self.deleted = deleted
        """Whether it was deleted before it ended, or too long ago to tell how it ended."""

    def __str__(self) -> str:
        return str(self.args[0])


class WaitTimeoutError(KubeError, TimeoutError):
    """The time ran out, and the Job goes on. The message says why it waits, if it does."""


class LogError(KubeError):
    """There is no log to read, or some logs could not be read."""

    text = ""
    """What `JobHandle.logs` could read."""
