"""`job list` and `job delete`, which choose Jobs in the same ways."""

from contextlib import closing
from typing import Annotated

import typer

from cli import files
from cli.common import (
    AllNamespaces,
    CliError,
    Cluster,
    Names,
    Namespace,
    as_flags,
    name_option,
    one_name,
    say,
    with_cluster,
)
from cli.job_table import View, show_changes, show_jobs
from cli.output import Output
from pyroclast.api.job import JOBS
from pyroclast.api.queue import QUEUES
from pyroclast.client import JobInfo, listing, objects
from pyroclast.client.listing import JobFilter
from pyroclast.client.trials import naming_trials

app = typer.Typer()

Scheduler = Annotated[str, typer.Option("--scheduler", "-S", help="Only this scheduler's Jobs.")]
Selector = Annotated[str, typer.Option("--selector", help="Only names that contain this text.")]
Mine = Annotated[
    bool, typer.Option("--mine", help="Only the Jobs that you submitted. Needs Kubernetes 1.28.")
]
SubmittedBy = Annotated[str, typer.Option("--submitter", help="Only this user's Jobs.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--labels", "-l", help="A label selector, such as team=vision,run!=7."),
]


@app.command("list")
@with_cluster
def list_command(
    cluster: Cluster,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    queue: Annotated[
        str, name_option(QUEUES, "--queue", "-q", help="Only this queue's Jobs.")
    ] = "",
    scheduler: Scheduler = "",
    selector: Selector = "",
    labels: Labels = None,
    mine: Mine = False,
    submitter: SubmittedBy = "",
    trials: Annotated[bool, typer.Option("--trials", help="Include arrays' trials.")] = False,
    short: Annotated[
        bool, typer.Option("--short", help="Show owner, GPUs, age, place in line and reason.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep running, and print a row for each change.")
    ] = False,
    output: Output = None,
) -> None:
    """List Jobs."""
    if short and output:
        raise CliError("give --short or --output, not both")
    where = "" if all_namespaces else cluster.namespace(namespace)
    view = View(output, short, all_namespaces, volcanos=cluster.is_volcanos)
    user, joined = _user(cluster, mine, submitter), ",".join(filter(str.strip, labels or ()))
    wanted = JobFilter(queue, scheduler, selector, user, joined, trials or cluster.is_volcanos)
    with as_flags("labels"):
        if not watch:
            show_jobs(listing.list_jobs(cluster, where, wanted, view.has_places), view)
            return
        with closing(listing.watch_list(cluster, where, wanted, view.has_places)) as batches:
            show_changes(batches, view)


@app.command()
@with_cluster
def delete(
    cluster: Cluster,
    jobs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="The Jobs' names.", autocompletion=Names(JOBS).complete
        ),
    ] = None,
    name: Annotated[str | None, name_option(JOBS, "--name", "-N")] = None,
    namespace: Namespace = None,
    labels: Labels = None,
    mine: Mine = False,
    submitter: SubmittedBy = "",
) -> None:
    """Delete Jobs and their pods. Name them, or select them with -l, --mine or --submitter."""
    names = [one_name(JOBS, each, name or "") for each in jobs or ([] if name is None else [""])]
    if names and labels:
        raise CliError("give names or --labels, not both")
    if not all(map(str.strip, labels or ())):
        raise CliError("--labels: the selector is empty, and would match every Job")
    if not (names or labels or mine or submitter):
        raise CliError("name the Job with --name")
    where, user = cluster.namespace(namespace), _user(cluster, mine, submitter)
    if names:
        unique = list(dict.fromkeys(names))
        files.for_each(unique, lambda each: _delete_named(cluster, where, each, user), str)
        return
    wanted = JobFilter(submitter=user, labels=",".join(labels or ()))
    with as_flags("labels"):
        found = listing.list_jobs(cluster, where, wanted)
    if not found:
        nothing = f"No Job matches {wanted.labels}" if labels else f"{user} has no Jobs"
        say(f"{nothing} in namespace {where}")
    files.for_each(found, lambda job: _delete(cluster, job), lambda job: job.name)


def _delete_named(cluster: Cluster, namespace: str, name: str, user: str) -> None:
    if user:
        job = cluster.within(namespace).job(name).last_seen
        if job.submitter != user:
            raise CliError(f"job {name} was submitted by {job.submitter}, not by {user}")
        _delete(cluster, job)
    else:  # This needs no right to read the Job.
        with naming_trials(cluster, namespace, name):
            objects.delete(cluster, JOBS, namespace, name)
        say(f"delete job {name} successfully")


def _delete(cluster: Cluster, job: JobInfo) -> None:
    """It is deleted by its UID, so a new Job of the same name stays."""
    cluster.within(job.namespace).job(job).delete()
    say(f"delete job {job.name} successfully")


def _user(cluster: Cluster, mine: bool, submitter: str) -> str:
    if mine and submitter:
        raise CliError("give --mine or --submitter, not both")
    with as_flags("mine"):
        return listing.chosen_user(cluster, mine, submitter)
