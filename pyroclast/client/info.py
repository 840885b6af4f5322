"""A Job as it was when it was read."""

from datetime import datetime

import msgspec

from pyroclast.api import arrays
from pyroclast.api.attempts import Attempt, read_history
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, Object, moment
from pyroclast.api.questions import LineEntry
from pyroclast.api.submitter import charged_to
from pyroclast.api.waits import Cause
from pyroclast.client.asked_gpus import asked_gpus
from pyroclast.kube import nesting

_CAUSES = frozenset(Cause)


class JobInfo:
    """A Job as it was when it was read. It does not follow later changes."""

    def __init__(self, stored: bytes) -> None:
        self._stored = stored
        self.unreadable = ""
        """Why only its metadata could be read, if so. Such a Job can still be deleted."""
        try:
            self.model = nesting.decode(stored, Job)
            """Its `metadata`, `spec` and `status`, typed."""
        except msgspec.ValidationError as error:
            self.model, self.unreadable = Job(nesting.decode(stored, Object).metadata), str(error)
        self.in_line: LineEntry | None = None
        """What the scheduler said of it, if it was listed with its place."""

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
    def submitter(self) -> str:
        """Its owner: the user who submitted it."""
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
        stored = self.model.status.state.reason
        live = self.in_line.cause if self.in_line else None
        # A problem that the Job controller reports, such as a refused pod, takes precedence.
        return str(live) if live and (not stored or stored in _CAUSES) else stored

    @property
    def place(self) -> int | None:
        """Its place in its queue's line, from 1, if it waits and was listed with `places=True`."""
        return self.in_line.place.position if self.in_line else None

    @property
    def gpus(self) -> float:
        """How many GPUs it asks for; for an array, one trial. A slice by memory counts as 1."""
        return asked_gpus(self.model).gpus

    @property
    def progress(self) -> arrays.Progress | None:
        """An array's trials, counted, with its `failed_indexes`. None for any other Job."""
        return arrays.progress(self.model) if arrays.is_array(self.model) else None

    @property
    def index(self) -> int | None:
        """A trial's index in its array. None for any other Job."""
        return arrays.index_of(self.labels) if arrays.is_trial(self.model) else None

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
        trials = f", {progress}" if (progress := self.progress) else ""
        return f"<JobInfo {self.model.key}: {self.phase}{reason}{trials}, queue {self.queue}>"
