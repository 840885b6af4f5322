"""`job run`, `view`, `suspend`, `resume` and `retry`."""

from typing import Annotated

import msgspec
import typer

from cli import files, job_view
from cli.common import (
    CliError,
    Cluster,
    Namespace,
    name_argument,
    name_option,
    one_name,
    say,
    warn,
    with_cluster,
)
from cli.job_shape import CommandLine, Limits, Minimum, Replicas, Requests, Shape
from cli.job_table import View, show_jobs
from cli.output import Format, Output, dump
from pyroclast.api import wording
from pyroclast.api.arrays import Indexes
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json
from pyroclast.api.queue import QUEUES
from pyroclast.client import JobInfo, manifests, objects
from pyroclast.client.trials import naming_trials

app = typer.Typer(no_args_is_help=True, help="Submit, inspect and control Jobs.")

JobArgument = Annotated[str, name_argument(JOBS)]
JobName = Annotated[str, name_option(JOBS, "--name", "-N")]


@app.command()
@with_cluster
def run(
    cluster: Cluster,
    name: Annotated[str, typer.Option("--name", "-N", help="The Job's name.")] = "",
    namespace: Namespace = None,
    filename: Annotated[
        str, typer.Option("--filename", "-f", help="Jobs as YAML or JSON; - is standard input.")
    ] = "",
    image: Annotated[str, typer.Option("--image", "-i", help="The image.")] = Shape.image,
    command: CommandLine = "",
    minimum: Minimum = Shape.minimum,
    replicas: Replicas = Shape.replicas,
    requests: Requests = Shape.requests,
    limits: Limits = Shape.limits,
    scheduler: Annotated[
        str, typer.Option("--scheduler", "-S", help="The scheduler of its pods.")
    ] = Shape.scheduler,
    queue: Annotated[
        str,
        name_option(QUEUES, "--queue", "-q", help="The queue. It overrides the queue in the file."),
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only have the cluster check the Job.")
    ] = False,
    output: Output = None,
) -> None:
    """Submit the Jobs in a file, or one built from flags."""
    shape = Shape(name, image, minimum, replicas, requests, limits, scheduler, command)
    if filename and shape != Shape():
        warn("the file describes the Job, so flags such as --name and --image are ignored")
    if filename:
        jobs = files.from_file(cluster, filename, JOBS, namespace)
    else:
        jobs = [from_shape(cluster, shape, namespace)]
    for job in jobs:
        if queue and isinstance(job.get("spec"), dict):
            job["spec"]["queue"] = queue
    submit(cluster, jobs, dry_run, output)


def from_shape(cluster: Cluster, shape: Shape, namespace: str | None) -> Json:
    job = shape.job()
    job["metadata"]["namespace"] = cluster.namespace(namespace)
    return job


def submit(
    cluster: Cluster, jobs: list[Json], dry_run: bool = False, output: Format | None = None
) -> None:
    created: list[Json] = []

    def create(job: Json) -> None:
        if not cluster.is_volcanos:
            manifests.check_texts(job)
        created.append(objects.create(cluster, JOBS, job, dry_run))
        name = created[-1]["metadata"]["name"]
        if not output:
            say(f"job {name} is valid (dry run)" if dry_run else f"run job {name} successfully")

    try:
        files.for_each(jobs, create)
    finally:
        if output is Format.WIDE and created:
            show_jobs([JobInfo(msgspec.json.encode(job)) for job in created], View(output))
        elif output and created:
            dump(created if len(jobs) > 1 else created[0], output)


@app.command()
@with_cluster
def view(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    output: Output = None,
) -> None:
    """Show a Job in full, with its events.

    pyroclast also shows why it waits, and its attempts.
    """
    view_job(cluster, namespace, one_name(JOBS, job, name), output)


def view_job(cluster: Cluster, namespace: str | None, name: str, output: Format | None) -> None:
    where = cluster.namespace(namespace)
    with naming_trials(cluster, where, name):
        stored = objects.fetch(cluster, JOBS, where, name)
    if output in (Format.JSON, Format.YAML):
        dump(stored, output)
    else:
        job_view.describe(cluster, stored)


@app.command()
@with_cluster
def suspend(
    cluster: Cluster, job: JobArgument = "", name: JobName = "", namespace: Namespace = None
) -> None:
    """Stop a Job's pods. The Job stays Aborted until you resume it."""
    name = one_name(JOBS, job, name)
    cluster.within(namespace).job(name).suspend()


@app.command()
@with_cluster
def resume(
    cluster: Cluster, job: JobArgument = "", name: JobName = "", namespace: Namespace = None
) -> None:
    """Start a suspended Job again."""
    name = one_name(JOBS, job, name)
    cluster.within(namespace).job(name).resume()


@app.command()
@with_cluster
def retry(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    failed: Annotated[
        bool,
        typer.Option("--failed", help="Required. Retry only the trials that failed."),
    ] = False,
) -> None:
    """Run the failed trials of an array again. Any other Job is refused."""
    name = one_name(JOBS, job, name)
    handle = cluster.within(namespace).job(name)
    if handle.last_seen.progress and not failed:
        raise CliError(
            "add --failed to run the failed trials again; to run all of them, submit it again"
        )
    if indexes := Indexes.of(handle.retry()):
        say(f"retry {wording.count(len(indexes), 'trial')} of job {name}: {indexes.brief()}")
    else:
        say(f"job {name} has no failed trial to retry")
