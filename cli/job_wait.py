"""`job wait`: block until a Job ends, and tell how by the exit code."""

import contextlib
import logging
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

import typer

from cli import objects
from cli.common import CliError, Cluster, Namespace, one_name, say, warn, with_cluster
from cli.job import JobArgument, JobName
from cli.waiting import why_job_waits
from pyroclast.api.command import COMMANDS
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JOBS, Job, JobAction, JobPhase
from pyroclast.api.meta import parse
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError, KubeError

app = typer.Typer()

DELETED = 4
TIMED_OUT = 124
_ENDINGS: dict[str, int] = {
    JobPhase.COMPLETED: 0,
    JobPhase.FAILED: 1,
    JobPhase.TERMINATED: 2,
    JobPhase.ABORTED: 3,
}


class Goal(StrEnum):
    COMPLETED = "Completed"
    RUNNING = "Running"


@dataclass
class Wait:
    """Follows the states of one Job until one of them settles the exit code."""

    job: Job
    goal: Goal = Goal.COMPLETED
    resuming: bool = False
    """Whether a resume Command is pending. If so, a suspended Job has not ended."""
    code: int | None = None

    def see(self, job: Job | None) -> None:
        if self.code is not None:
            return
        if job is None or job.metadata.uid != self.job.metadata.uid:
            self.code = DELETED
            return
        self.job = job
        self.resuming &= job.phase in (JobPhase.ABORTING, JobPhase.ABORTED)
        if not self.resuming:
            self.code = 0 if job.phase == self.goal else _ENDINGS.get(job.phase)

    @property
    def summary(self) -> str:
        name, message = self.job.metadata.name, self.job.status.state.message
        if self.code == DELETED:
            return f"job {name} was deleted"
        state = f"{self.job.phase}: {message}" if message else self.job.phase
        return f"job {name} is {'still ' if self.code is None else ''}{state}"


class _Outage(logging.Handler):
    """Tells the user, once, why an informer is retrying."""

    told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.told:
            warn(f"{getattr(record, 'error', record.msg)}; still trying")
        self.told = True


@app.command()
@with_cluster
def wait(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    goal: Annotated[
        Goal, typer.Option("--for", case_sensitive=False, help="The phase to wait for.")
    ] = Goal.COMPLETED,
    timeout: Annotated[
        str, typer.Option(help="Give up after this long, such as 90s or 2h; 0 looks once.")
    ] = "",
) -> None:
    """Wait for a Job to end.

    Exit code: 0 completed, 1 failed, 2 terminated, 3 aborted, 4 deleted, 124 out of time.
    """
    import asyncio

    name, seconds = one_name(JOBS, job, name), _seconds(timeout)
    namespace = cluster.namespace(namespace)
    # Read Commands before the Job: a Command is deleted only after the Job shows its effect.
    resumed = _being_resumed(cluster, namespace)
    current = parse(objects.fetch(cluster, JOBS, namespace, name), Job)
    state = Wait(current, goal, resuming=current.metadata.uid in resumed)
    state.see(current)
    if state.code is None and seconds != 0:
        asyncio.run(_follow(cluster, state, seconds))
    say(_with_reason(cluster, state) if state.code is None else state.summary)
    raise typer.Exit(TIMED_OUT if state.code is None else state.code)


def _with_reason(cluster: Cluster, state: Wait) -> str:
    """The Job's own message is as old as its cause, so the scheduler is asked."""
    job = state.job
    with contextlib.suppress(KubeError):
        if lines := why_job_waits(cluster, job):
            return f"job {job.metadata.name} is still {job.phase}: {' '.join(lines)}"
    return state.summary


def _seconds(timeout: str) -> float | None:
    if not timeout:
        return None
    try:
        seconds = parse_duration(f"{timeout}s" if timeout.isdecimal() else timeout)
    except DurationError as error:
        raise CliError(f"--timeout: {error}") from None
    if seconds < 0:
        raise CliError("--timeout cannot be negative")
    return seconds


def _being_resumed(cluster: Cluster, namespace: str) -> set[str]:
    try:
        commands = cluster.client.list(COMMANDS, namespace)
    except ApiError:  # Waiting needs no right to read Commands.
        return set()
    return {c.target.uid for c in commands if c.target and c.action == JobAction.RESUME_JOB}


async def _follow(cluster: Cluster, state: Wait, seconds: float | None) -> None:
    """A watch sees the last phase of a Job that its TTL deletes at once; polling would not."""
    import asyncio

    from pyroclast.kube.client import Client
    from pyroclast.kube.informer import Informer

    metadata = state.job.metadata
    selector = f"metadata.name={metadata.name}"
    # An informer retries for ever, so find out now whether this user may list and watch.
    for watch in ("", "true"):
        query = {"fieldSelector": selector, "watch": watch}
        call = calls.Call("GET", calls.path(JOBS, metadata.namespace), query=query)
        cluster.client.respond(call, stream=True).close()
    settled = asyncio.Event()

    def changed(_old: Job | None, new: Job | None) -> None:
        state.see(new)
        if state.code is not None:
            settled.set()

    log, outage = logging.getLogger(Informer.__module__), _Outage(logging.WARNING)
    log.addHandler(outage)
    async with Client(cluster.client.connection) as client:
        informer = Informer(client, JOBS, metadata.namespace, fieldSelector=selector)
        informer.subscribe(changed)
        watching = asyncio.create_task(informer.run())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await informer.synced.wait()
                changed(None, informer.get(state.job.key))
                await settled.wait()
        watching.cancel()
        await asyncio.wait([watching])
    log.removeHandler(outage)
