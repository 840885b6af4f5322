"""`jobflow` and `jobtemplate`, which have the same five verbs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

from cli import files
from cli.common import (
    AllNamespaces,
    CliError,
    Cluster,
    Namespace,
    name_argument,
    name_option,
    one_name,
    say,
    with_cluster,
)
from cli.output import Column, Output, age, dump, show
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES, JobFlow, JobTemplate
from pyroclast.api.meta import Json, Resource
from pyroclast.client import objects

File = Annotated[str, typer.Option("--file", "-f", help="YAML or JSON; - is standard input.")]


class Syntax(StrEnum):
    YAML = "yaml"
    JSON = "json"


def _create(cluster: Cluster, resource: Resource[Any], file: str, namespace: str | None) -> None:
    def create(document: Json) -> None:
        metadata = objects.create(cluster, resource, document)["metadata"]
        say(f"Created {resource.kind}: {metadata['namespace']}/{metadata['name']}")

    files.for_each(files.from_file(cluster, file, resource, namespace), create)


def _delete(cluster: Cluster, resource: Resource[Any], documents: list[Json]) -> None:
    def delete(document: Json) -> None:
        namespace, name = document["metadata"]["namespace"], document["metadata"].get("name")
        if not name:
            raise CliError("metadata.name is missing")
        objects.delete(cluster, resource, namespace, name)
        say(f"Deleted {resource.kind}: {namespace}/{name}")

    files.for_each(documents, delete)


def _describe(found: list[Json], syntax: Syntax) -> None:
    for position, each in enumerate(found):
        if position and syntax == Syntax.YAML:
            say("---")
        each["metadata"].pop("managedFields", None)
        dump(each, syntax)


def _commands(resource: Resource[Any], columns: Sequence[Column[Any]], help: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, help=help)
    kind = resource.kind

    @app.command(help=f"Create the {kind}s in a file.")
    @with_cluster
    def create(cluster: Cluster, file: File, namespace: Namespace = None) -> None:
        _create(cluster, resource, file, namespace)

    @app.command("list", help=f"List {kind}s.")
    @with_cluster
    def list_command(
        cluster: Cluster,
        namespace: Namespace = None,
        all_namespaces: AllNamespaces = False,
        output: Output = None,
    ) -> None:
        where = "" if all_namespaces else cluster.namespace(namespace)
        show(objects.fetch_all(cluster, resource, where), resource.model, columns, output)

    @app.command(help=f"Show one {kind}.")
    @with_cluster
    def get(
        cluster: Cluster,
        target: Annotated[str, name_argument(resource)] = "",
        name: Annotated[str, name_option(resource, "--name", "-N")] = "",
        namespace: Namespace = None,
        output: Output = None,
    ) -> None:
        name = one_name(resource, target, name)
        stored = objects.fetch(cluster, resource, cluster.namespace(namespace), name)
        show(stored, resource.model, columns, output)

    @app.command(help=f"Print one {kind} in full, or all those in the namespace.")
    @with_cluster
    def describe(
        cluster: Cluster,
        target: Annotated[str, name_argument(resource)] = "",
        name: Annotated[str, name_option(resource, "--name", "-N")] = "",
        namespace: Namespace = None,
        syntax: Annotated[
            Syntax, typer.Option("--format", "--output", "-o", help="The output format.")
        ] = Syntax.YAML,
    ) -> None:
        where = cluster.namespace(namespace)
        if target or name:
            found = [objects.fetch(cluster, resource, where, one_name(resource, target, name))]
        else:
            found = objects.fetch_all(cluster, resource, where)
        _describe(found, syntax)

    @app.command(help=f"Delete one {kind}, or those in a file.")
    @with_cluster
    def delete(
        cluster: Cluster,
        target: Annotated[str, name_argument(resource)] = "",
        name: Annotated[str, name_option(resource, "--name", "-N")] = "",
        namespace: Namespace = None,
        file: File = "",
    ) -> None:
        if file and (target or name):
            raise CliError("give a name or --file, not both")
        if file:
            documents = files.from_file(cluster, file, resource, namespace)
        else:
            name = one_name(resource, target, name)
            documents = [{"metadata": {"name": name, "namespace": cluster.namespace(namespace)}}]
        _delete(cluster, resource, documents)

    return app


_FLOW_COLUMNS: tuple[Column[JobFlow], ...] = (
    Column("Name", lambda flow: flow.metadata.name),
    Column("Namespace", lambda flow: flow.metadata.namespace),
    Column("Phase", lambda flow: flow.status.state.phase or "Pending"),
    Column("Age", lambda flow: age(flow.metadata.creation_timestamp)),
    Column("Steps", lambda flow: len(flow.spec.flows), wide=True),
    Column("Running", lambda flow: len(flow.status.running_jobs), wide=True),
    Column("Completed", lambda flow: len(flow.status.completed_jobs), wide=True),
    Column("Failed", lambda flow: len(flow.status.failed_jobs), wide=True),
)
_TEMPLATE_COLUMNS: tuple[Column[JobTemplate], ...] = (
    Column("Name", lambda template: template.metadata.name),
    Column("Namespace", lambda template: template.metadata.namespace),
    Column("Queue", lambda template: template.spec.queue, wide=True),
    Column("Replicas", lambda template: template.spec.total_replicas, wide=True),
    Column("Age", lambda template: age(template.metadata.creation_timestamp), wide=True),
)

flow_app = _commands(JOB_FLOWS, _FLOW_COLUMNS, "Manage JobFlows, which run Jobs in order.")
template_app = _commands(
    JOB_TEMPLATES, _TEMPLATE_COLUMNS, "Manage JobTemplates, from which JobFlows create Jobs."
)
