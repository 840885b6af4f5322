"""`job logs`: the output of a Job's containers, together, each line marked with its source."""

import re
import sys
from contextlib import closing
from typing import Annotated

import typer

from cli.common import FAILURE, Cluster, Namespace, as_flags, one_name, warn, with_cluster
from cli.job import JobArgument, JobName
from pyroclast.api.job import JOBS
from pyroclast.client.log_sources import Choice
from pyroclast.client.logs import LogReader

app = typer.Typer()

# Every control character but tabs, line ends, and the escapes that only set colours.
_CONTROL_CHARACTERS = re.compile(
    rb"\x1b(?!\[[0-9;]*m)|[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f]|\xc2[\x80-\x9f]"
)


def for_terminal(line: bytes) -> bytes:
    return _CONTROL_CHARACTERS.sub(lambda found: b"\\x%02x" % found[0][-1], line)


@app.command()
@with_cluster
def logs(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    task: Annotated[
        list[str] | None, typer.Option("--task", "-t", help="Only this task; repeatable.")
    ] = None,
    index: Annotated[
        int | None,
        typer.Option("--index", "-i", min=0, help="Only this pod of each task, or this trial."),
    ] = None,
    container: Annotated[
        str,
        typer.Option(
            "--container",
            "-c",
            help="Only this container. Init containers and injected sidecars are shown only if "
            "named here.",
        ),
    ] = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new lines until the Job ends.")
    ] = False,
    tail: Annotated[int, typer.Option(help="Start this many lines from each log's end.")] = -1,
    timestamps: Annotated[
        bool, typer.Option("--timestamps", help="Show each line's time.")
    ] = False,
    prefix: Annotated[
        bool | None,
        typer.Option(
            help="Start each line with its pod's name. By default this is on when several "
            "containers can match."
        ),
    ] = None,
) -> None:
    """Print the logs of a Job's pods."""
    name = one_name(JOBS, job, name)
    current = cluster.within(namespace).job(name).last_seen
    with as_flags("task", "index"):
        choice = Choice(current.model, tuple(task or ()), index, container)
    problems: list[str] = []

    def report(problem: str) -> None:
        problems.append(problem)
        warn(problem, "Error")

    last = tail if tail >= 0 else None
    reader = LogReader(cluster, current, choice, report, last, timestamps, prefix)
    on_terminal = sys.stdout.isatty()
    with closing(reader.follow() if follow else reader.once()) as lines:
        for line in lines:
            sys.stdout.buffer.write(for_terminal(line) if on_terminal else line)
            if follow:
                sys.stdout.buffer.flush()
    if problems:
        raise typer.Exit(FAILURE)
