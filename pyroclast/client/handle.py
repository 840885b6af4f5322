"""One Job, to wait for, read and steer."""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Literal, overload

from pyroclast.api import arrays
from pyroclast.api.job import JOBS, JobAction, JobPhase
from pyroclast.client import arguments, objects, trials, waiting
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import InvalidError, LogError
from pyroclast.client.explaining import Explanation
from pyroclast.client.finder import Finder
from pyroclast.client.info import JobInfo
from pyroclast.client.log_sources import Choice
from pyroclast.client.logs import LogReader
from pyroclast.client.reasons import look_into
from pyroclast.client.trials import TrialAttempt
from pyroclast.kube.errors import KubeError


class JobHandle:
    """One Job, by its UID: a later Job of the same name is another. `Client` makes these."""

    def __init__(
        self, cluster: Cluster, job: JobInfo, warnings: Sequence[str] = (), dry_run: bool = False
    ) -> None:
        self._cluster = cluster
        self._dry_run = dry_run
        self.last_seen = job
        """The Job as this handle last saw it. `info()` reads it anew."""
        self.name, self.namespace, self.uid = job.name, job.namespace, job.uid
        self.warnings = tuple(warnings)
        """What the cluster remarked when it was submitted, as of a misspelt field."""

    def __repr__(self) -> str:
        warnings = "".join(f"; warning: {text}" for text in self.warnings)
        return f"<JobHandle {self.namespace}/{self.name}{' (dry run)' * self._dry_run}{warnings}>"

    def info(self) -> JobInfo:
        """The Job as it is now. Raises `NotFoundError` if it is gone."""
        current = JobInfo(objects.read(self._stored(), JOBS, self.namespace, self.name))
        if current.uid != self.uid:
            raise objects.not_found(f"job {self.name} was deleted, and another has its name now")
        self.last_seen = current
        return current

    def wait(
        self,
        timeout: float | str | timedelta | None = None,
        *,
        until: Literal["Completed", "Running"] = "Completed",
    ) -> JobInfo:
        """Block until the Job has completed, or with `until="Running"` until it runs or has.

        Raises `JobFailedError` if it ends in any other way, and `WaitTimeoutError` after
        `timeout`, which is in seconds or a text such as `2h`. A timeout of 0 looks once.
        """
        seconds, goal = waiting.checked_timeout(timeout), str(until).capitalize()
        if goal not in (JobPhase.COMPLETED, JobPhase.RUNNING):
            raise InvalidError("until", f"{until!r} is neither 'Completed' nor 'Running'")
        state = waiting.look(self._stored(), self.last_seen, goal)
        try:
            waiting.follow(self._cluster, state, seconds)
        finally:
            self.last_seen = state.job
        return waiting.result(self._cluster, state)

    @overload
    def logs(
        self,
        *,
        follow: Literal[False] = False,
        task: str | Sequence[str] = (),
        index: int | None = None,
        container: str = "",
        tail: int | None = None,
        timestamps: bool = False,
        prefix: bool | None = None,
    ) -> str: ...

    @overload
    def logs(
        self,
        *,
        follow: Literal[True],
        task: str | Sequence[str] = (),
        index: int | None = None,
        container: str = "",
        tail: int | None = None,
        timestamps: bool = False,
        prefix: bool | None = None,
    ) -> Generator[str]: ...

    @overload
    def logs(
        self,
        *,
        follow: bool,
        task: str | Sequence[str] = (),
        index: int | None = None,
        container: str = "",
        tail: int | None = None,
        timestamps: bool = False,
        prefix: bool | None = None,
    ) -> str | Generator[str]: ...

    def logs(
        self,
        *,
        follow: bool = False,
        task: str | Sequence[str] = (),
        index: int | None = None,
        container: str = "",
        tail: int | None = None,
        timestamps: bool = False,
        prefix: bool | None = None,
    ) -> str | Generator[str]:
        """Its containers' output so far, as one text. With `follow`, its lines until it ends.

        `index` is that of a pod, or of an array's trial. If several containers can match, each
        line starts with `[pod]`. A log that cannot be read raises `LogError` after all the others.
        """
        tail, index = arguments.count("tail", tail), arguments.count("index", index)
        tasks, container = arguments.texts("task", task), arguments.text("container", container)
        job = self.info()
        problems: list[str] = []
        choice = Choice(job.model, tasks, index, container)
        reader = LogReader(self._cluster, job, choice, problems.append, tail, timestamps, prefix)
        if follow:
            return _decoded(reader.follow(), problems)
        text = b"".join(reader.once()).decode(errors="replace")
        if problems:
            raise _log_error(problems, text)
        return text

    def why(self) -> Explanation:
        """Why it waits and what would help, as the scheduler says now; or else how it stands."""
        finder = Finder(self._cluster, self.namespace)
        findings = look_into(self._cluster, finder, [finder.of_job(self.info().model)])
        found = findings.explanations[0]
        return replace(found, explanation=f"{findings.notice} {found.explanation}".strip())

    def attempts(self) -> list[TrialAttempt]:
        """Its attempts, earliest first: where each ran, and how it ended.

        For an array they are those of its `trials`, and each has the index as its `trial`.
        """
        return trials.attempts_of(self._cluster, self.info())

    def trials(self) -> list[JobInfo]:
        """An array's trials that have a Job now, by index. The oldest finished ones have none."""
        return trials.trial_jobs(self._stored(), self.last_seen.model)

    def retry(self) -> list[int]:
        """Run an array's failed trials again, and no others. Returns their indexes."""
        return list(trials.retry_failed(self._cluster, self.info().model))

    def suspend(self) -> None:
        """Stop its pods and keep it, as Aborted. This returns before the controllers act."""
        self._steer(JobAction.ABORT_JOB)

    def resume(self) -> None:
        """Start a suspended Job again. This returns before the controllers act."""
        self._steer(JobAction.RESUME_JOB)

    def delete(self) -> bool:
        """Delete it and its pods. False if it was gone already."""
        return self._stored().client.delete(JOBS, self.last_seen.model)

    def _steer(self, action: JobAction) -> None:
        job = self.info()
        if arrays.has_ended(job.model):
            self._cluster.warn(f"job {self.name} is already {job.phase}, so this changes nothing")
        if action == JobAction.RESUME_JOB and (array := arrays.held_by(job.model)):
            raise KubeError(
                f"job {self.name} is a trial that its array holds; "
                f"resume array {array}, or raise its limit"
            )
        objects.send_command(self._cluster, JOBS, job.manifest, action)

    def _stored(self) -> Cluster:
        if self._dry_run:
            raise KubeError(f"job {self.name} was a dry run, so the cluster does not have it")
        return self._cluster


def _decoded(lines: Generator[bytes], problems: list[str]) -> Generator[str]:
    with contextlib.closing(lines):
        for line in lines:
            yield line.decode(errors="replace")
    if problems:
        raise _log_error(problems)


def _log_error(problems: list[str], text: str = "") -> LogError:
    more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
    error = LogError(problems[0] + more)
    error.text = text
    return error
