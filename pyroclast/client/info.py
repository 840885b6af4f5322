"""A Job as it was when it was read."""

from datetime import datetime

import msgspec

from pyroclast.api.attempts import Attempt, read_history
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, moment
from pyroclast.api.submitter import charged_to
from pyroclast.kube import nesting


class JobInfo:
    """A Job as it was when it was read. It never changes."""

    def __init__(self, stored: bytes) -> None:
        """Raises `msgspec.ValidationError` if a field has the wrong type."""
        self._stored = stored
        self.model = nesting.decode(stored, Job)
        """Its `metadata`, `spec` and `status`, typed."""

    @property
    def name(self) -> str:
        return self.model.metadata.name

    @property
    def namespace(self) -> str:
        return self.model.metadata.namespace

    @property
    def uid(self) -> str:
        return self.model.metadata.uid

    @property
    def labels(self) -> dict[str, str]:
        return self.model.metadata.labels

    @property
    def created(self) -> datetime:
        return moment(self.model.metadata.created)

    @property
    def owner(self) -> str:
        """The user who submitted it."""
        return charged_to(self.model.metadata)

    @property
    def queue(self) -> str:
        return self.model.queue

    @property
    def phase(self) -> str:
        return str(self.model.phase)

    @property
    def reason(self) -> str:
        """Why it is in this phase, as one word. It may be empty."""
        return self.model.status.state.reason

    @property
    def message(self) -> str:
        return self.model.status.state.message

    @property
    def attempts(self) -> list[Attempt]:
        """Earliest first."""
        return read_history(self.model.status).attempts

    @property
    def exit_code(self) -> int | None:
        """That of the container that ended its latest attempt, if one did."""
        return attempts[-1].exit_code if (attempts := self.attempts) else None

    @property
    def manifest(self) -> Json:
        """The whole object, as the API server stores it."""
        header = {"apiVersion": JOBS.api_version, "kind": JOBS.kind}
        return header | msgspec.json.decode(self._stored, type=Json)

    def __repr__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return f"<JobInfo {self.model.key}: {self.phase}{reason}, queue {self.queue}>"
