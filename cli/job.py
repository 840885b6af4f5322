"""`job run`, `list`, `view`, `delete`, `suspend` and `resume`."""

from typing import Annotated

import typer

from cli import files, job_view
from cli.common import (
    AllNamespaces,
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
from cli.job_filter import JobFilter, Mine, SubmittedBy, chosen_user, submitter_of
from cli.job_shape import CommandLine, Limits, Minimum, Replicas, Requests, Shape
from cli.output import Column, Format, Output, age, dump, show
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, Object, moment, parse
from pyroclast.api.queue import QUEUES
from pyroclast.api.submitter import charged_to
from pyroclast.client import objects

app = typer.Typer(no_args_is_help=True, help="Run, inspect and steer Jobs.")

JobArgument = Annotated[str, name_argument(JOBS)]
JobName = Annotated[str, name_option(JOBS, "--name", "-N")]
Scheduler = Annotated[str, typer.Option("--scheduler", "-S", help="Only this scheduler's Jobs.")]
Selector = Annotated[str, typer.Option("--selector", help="Only names that contain this text.")]

_NAMESPACE = Column[Job]("Namespace", lambda job: job.metadata.namespace)
_COLUMNS: tuple[Column[Job], ...] = (
    Column("Name", lambda job: job.metadata.name),
    Column("Creation", lambda job: moment(job.metadata.created).astimezone().date()),
    Column("Phase", lambda job: job.phase),
    Column("JobType", lambda job: job.metadata.labels.get("volcano.sh/job-type") or "Batch"),
    Column("Replicas", lambda job: job.spec.total_replicas),
    Column("Min", lambda job: job.spec.min_available),
    Column("Pending", lambda job: job.status.pending),
    Column("Running", lambda job: job.status.running),
    Column("Succeeded", lambda job: job.status.succeeded),
    Column("Failed", lambda job: job.status.failed),
    Column("Unknown", lambda job: job.status.unknown),
    Column("RetryCount", lambda job: job.status.retry_count),
    Column("Queue", lambda job: job.queue, wide=True),
    Column("Priority", lambda job: job.spec.priority_class_name, wide=True),
    Column("Scheduler", lambda job: job.spec.scheduler_name, wide=True),
    Column("Age", lambda job: age(job.metadata.creation_timestamp), wide=True),
    Column("Reason", lambda job: job.status.state.reason, wide=True),
    Column("Submitter", lambda job: charged_to(job.metadata), wide=True),
)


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
        str, name_option(QUEUES, "--queue", "-q", help="The queue, whatever the file says.")
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Have the cluster check it, and store nothing.")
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
        created.append(objects.create(cluster, JOBS, job, dry_run))
        name = created[-1]["metadata"]["name"]
        if not output:
            say(f"job {name} is valid (dry run)" if dry_run else f"run job {name} successfully")

    try:
        files.for_each(jobs, create)
    finally:
        if output and created:
            show(created if len(jobs) > 1 else created[0], Job, _COLUMNS, output)


@app.command("list")
@with_cluster
def list_command(
    cluster: Cluster,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    queue: Annotated[str, name_option(QUEUES, "--queue", "-q", help="Only its Jobs.")] = "",
    scheduler: Scheduler = "",
    selector: Selector = "",
    mine: Mine = False,
    submitter: SubmittedBy = "",
    output: Output = None,
) -> None:
    """List Jobs."""
    where = "" if all_namespaces else cluster.namespace(namespace)
    wanted = JobFilter(queue, scheduler, selector, chosen_user(cluster, mine, submitter))
    list_jobs(cluster, where, wanted, output)


def list_jobs(cluster: Cluster, namespace: str, wanted: JobFilter, output: Format | None) -> None:
    found = list(filter(wanted.matches, objects.fetch_all(cluster, JOBS, namespace)))
    show(found, Job, _COLUMNS if namespace else (_NAMESPACE, *_COLUMNS), output)


@app.command()
@with_cluster
def view(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    output: Output = None,
) -> None:
    """Show a Job in full, with its events."""
    view_job(cluster, namespace, one_name(JOBS, job, name), output)


def view_job(cluster: Cluster, namespace: str | None, name: str, output: Format | None) -> None:
    stored = objects.fetch(cluster, JOBS, cluster.namespace(namespace), name)
    if output in (Format.JSON, Format.YAML):
        dump(stored, output)
    else:
        job_view.describe(cluster, stored)


@app.command()
@with_cluster
def delete(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    mine: Mine = False,
    submitter: SubmittedBy = "",
) -> None:
    """Delete a Job and its pods. With --mine and no name, delete all of yours in the namespace."""
    where = cluster.namespace(namespace)
    if user := chosen_user(cluster, mine, submitter):
        _delete_of(cluster, where, user, one_name(JOBS, job, name) if job or name else "")
        return
    name = one_name(JOBS, job, name)
    objects.delete(cluster, JOBS, where, name)
    say(f"delete job {name} successfully")


def _delete_of(cluster: Cluster, namespace: str, user: str, name: str) -> None:
    """Each is deleted by its UID, so another user's new Job of the same name stays."""
    if name:
        found = [objects.fetch(cluster, JOBS, namespace, name)]
    else:
        found = objects.fetch_all(cluster, JOBS, namespace)
    own = list(filter(JobFilter(submitter=user).matches, found))
    if name and not own:
        raise CliError(f"job {name} was submitted by {submitter_of(found[0])}, not by {user}")
    if not own:
        say(f"{user} has no Jobs in namespace {namespace}")

    def delete_one(job: Json) -> None:
        cluster.client.delete(JOBS, parse(job, Object))
        say(f"delete job {job['metadata']['name']} successfully")

    files.for_each(own, delete_one)


@app.command()
@with_cluster
def suspend(
    cluster: Cluster, job: JobArgument = "", name: JobName = "", namespace: Namespace = None
) -> None:
    """Stop a Job's pods and keep it, as Aborted, until it is resumed."""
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
