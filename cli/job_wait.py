"""`job wait`: block until a Job ends, and tell how by the exit code."""

from enum import StrEnum
from typing import Annotated

import typer

from cli.common import Cluster, Namespace, as_flags, one_name, say, with_cluster
from cli.job import JobArgument, JobName
from pyroclast.api.job import JOBS, JobPhase
from pyroclast.client import JobFailedError, WaitTimeoutError
from pyroclast.client.waiting import checked_timeout, summary

app = typer.Typer()

DELETED = 4
TIMED_OUT = 124
_ENDINGS: dict[str, int] = {JobPhase.FAILED: 1, JobPhase.TERMINATED: 2, JobPhase.ABORTED: 3}


class Goal(StrEnum):
    COMPLETED = "Completed"
    RUNNING = "Running"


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
        str,
        typer.Option(
            help="Give up after this long, such as 90s or 2h. With 0 it checks only once."
        ),
    ] = "",
) -> None:
    """Wait for a Job to end.

    Exit code: 0 completed, 1 failed, 2 terminated, 3 aborted, 4 deleted, 124 out of time.
    """
    name = one_name(JOBS, job, name)
    with as_flags("timeout"):
        seconds = checked_timeout(timeout or None)
    handle = cluster.within(namespace).job(name)
    try:
        say(summary(handle.wait(seconds, until=goal.value)))
    except JobFailedError as error:
        say(error)
        raise typer.Exit(DELETED if error.deleted else _ENDINGS[error.job.phase]) from None
    except WaitTimeoutError as error:
        say(error)
        raise typer.Exit(TIMED_OUT) from None
