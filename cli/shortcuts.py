"""`vsub`, `vjobs`, `vqueues`, `vcancel`, `vsuspend` and `vresume`.

In these, as in Volcano's, `-n` is the name and `-N` the namespace: the reverse of `vcctl job`.
"""

from typing import Annotated

import typer

from cli import job, queues
from cli.common import AllNamespaces, Cluster, name_option, one_name, say, with_cluster
from cli.job_list import Scheduler, Selector
from cli.job_shape import CommandLine, Limits, Minimum, Replicas, Requests, Shape
from cli.job_table import View, show_jobs
from cli.output import Output, show
from pyroclast.api.core import NAMESPACES
from pyroclast.api.job import JOBS
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.client import objects
from pyroclast.client.listing import JobFilter, list_jobs

PROGRAMS = {
    name: typer.Typer() for name in ("vsub", "vjobs", "vqueues", "vcancel", "vsuspend", "vresume")
}

Name = Annotated[str, name_option(JOBS, "--name", "-n")]
Namespace = Annotated[
    str | None, name_option(NAMESPACES, "--namespace", "-N", help="The namespace.")
]


@PROGRAMS["vsub"].command()
@with_cluster
def vsub(
    cluster: Cluster,
    name: Annotated[str, typer.Option("--name", "-n", help="The Job's name.")] = "",
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace", "-N", envvar="VOLCANO_DEFAULT_JOB_NAMESPACE", help="The namespace."
        ),
    ] = "default",
    image: Annotated[
        str, typer.Option("--image", "-i", envvar="VOLCANO_DEFAULT_IMAGE", help="The image.")
    ] = Shape.image,
    scheduler: Annotated[
        str,
        typer.Option(
            "--scheduler", "-S", envvar="VOLCANO_SCHEDULER_NAME", help="The scheduler of its pods."
        ),
    ] = Shape.scheduler,
    command: CommandLine = "",
    minimum: Minimum = Shape.minimum,
    replicas: Replicas = Shape.replicas,
    requests: Requests = Shape.requests,
    limits: Limits = Shape.limits,
) -> None:
    """Submit a Job of one task."""
    shape = Shape(name, image, minimum, replicas, requests, limits, scheduler, command)
    job.submit(cluster, [job.from_shape(cluster, shape, namespace)])


@PROGRAMS["vjobs"].command()
@with_cluster
def vjobs(
    cluster: Cluster,
    name: Name = "",
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    scheduler: Scheduler = "",
    selector: Selector = "",
    output: Output = None,
) -> None:
    """List Jobs, or show the one that is named."""
    if name:
        job.view_job(cluster, namespace, name, output)
    else:
        where = "" if all_namespaces else cluster.namespace(namespace)
        found = list_jobs(cluster, where, JobFilter("", scheduler, selector, trials=True))
        show_jobs(found, View(output, all_namespaces=all_namespaces))


@PROGRAMS["vqueues"].command()
@with_cluster
def vqueues(cluster: Cluster, name: queues.QueueName = "", output: Output = None) -> None:
    """List the queues, or show the one that is named."""
    columns = [c for c in queues.COLUMNS.values() if c.title not in ("Parent", "Completed")]
    found = objects.fetch(cluster, QUEUES, "", name) if name else objects.fetch_all(cluster, QUEUES)
    show(found, Queue, columns, output)


@PROGRAMS["vcancel"].command()
@with_cluster
def vcancel(cluster: Cluster, name: Name = "", namespace: Namespace = None) -> None:
    """Delete a Job and its pods."""
    name = one_name(JOBS, "", name)
    objects.delete(cluster, JOBS, cluster.namespace(namespace), name)
    say(f"cancel job {name} successfully")


@PROGRAMS["vsuspend"].command()
@with_cluster
def vsuspend(cluster: Cluster, name: Name = "", namespace: Namespace = None) -> None:
    """Stop a Job's pods until it is resumed."""
    name = one_name(JOBS, "", name)
    cluster.within(namespace).job(name).suspend()


@PROGRAMS["vresume"].command()
@with_cluster
def vresume(cluster: Cluster, name: Name = "", namespace: Namespace = None) -> None:
    """Start a suspended Job again."""
    name = one_name(JOBS, "", name)
    cluster.within(namespace).job(name).resume()
