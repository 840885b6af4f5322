"""`queue create`, `get`, `list`, `tree`, `operate` and `delete`."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from cli import queue_policy
from cli.common import CliError, Cluster, name_argument, name_option, one_name, with_cluster
from cli.output import Column, Format, Output, age, dump, print_table, readable, resources, show
from pyroclast.api.command import CLOSE_QUEUE, OPEN_QUEUE
from pyroclast.api.meta import Json, parse
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.client import objects

app = typer.Typer(no_args_is_help=True, help="Create, inspect, open and close queues.")

QueueArgument = Annotated[str, name_argument(QUEUES)]
QueueName = Annotated[str, name_option(QUEUES, "--name", "-n")]

COLUMNS: dict[str, Column[Queue]] = {
    column.title: column
    for column in (
        Column[Queue]("Name", lambda queue: queue.metadata.name),
        Column[Queue]("Weight", lambda queue: queue.spec.weight),
        Column[Queue]("State", lambda queue: queue.state),
        Column[Queue]("Parent", lambda queue: queue.parent or ""),
        Column[Queue]("Inqueue", lambda queue: queue.status.inqueue),
        Column[Queue]("Pending", lambda queue: queue.status.pending),
        Column[Queue]("Running", lambda queue: queue.status.running),
        Column[Queue]("Unknown", lambda queue: queue.status.unknown),
        Column[Queue]("Completed", lambda queue: queue.status.completed),
        Column[Queue]("Allocated", lambda queue: resources(queue.status.allocated), wide=True),
        Column[Queue]("Capability", lambda queue: resources(queue.spec.capability), wide=True),
        Column[Queue]("Deserved", lambda queue: resources(queue.spec.deserved), wide=True),
        Column[Queue](
            "Guarantee",
            lambda queue: resources(queue.spec.guarantee.resource) if queue.spec.guarantee else "",
            wide=True,
        ),
        Column[Queue]("Priority", lambda queue: queue.spec.priority, wide=True),
        Column[Queue]("Age", lambda queue: age(queue.metadata.creation_timestamp), wide=True),
    )
}
_TREE = ("State", "Weight", "Pending", "Inqueue", "Running", "Allocated", "Capability")
_WIDE_TREE = (*_TREE, "Deserved", "Guarantee", "Priority")


class State(StrEnum):
    OPEN = "Open"
    CLOSED = "Closed"


class Action(StrEnum):
    OPEN = "open"
    CLOSE = "close"
    UPDATE = "update"


@app.command()
@with_cluster
def create(
    cluster: Cluster,
    queue: Annotated[str, typer.Argument(metavar="NAME", help="The same as --name.")] = "",
    name: Annotated[
        str, typer.Option("--name", "-n", help="The queue's name.", show_default="test")
    ] = "",
    weight: Annotated[
        int,
        typer.Option(
            "--weight",
            "-w",
            min=1,
            help="Its share, relative to the other queues of the same parent.",
        ),
    ] = 1,
    state: Annotated[
        State, typer.Option("--state", "-S", case_sensitive=False, help="Whether it accepts work.")
    ] = State.OPEN,
    parent: Annotated[str, name_option(QUEUES, "--parent", help="Its parent queue.")] = "",
) -> None:
    """Create a queue."""
    name = one_name(QUEUES, queue, name) if queue or name else "test"
    spec: Json = {"weight": weight, "parent": parent} if parent else {"weight": weight}
    stored = objects.create(cluster, QUEUES, {"metadata": {"name": name}, "spec": spec})
    if state == State.CLOSED:  # The API server drops a status that is sent on creation.
        objects.send_command(cluster, QUEUES, stored, CLOSE_QUEUE)


@app.command()
@with_cluster
def get(
    cluster: Cluster, queue: QueueArgument = "", name: QueueName = "", output: Output = None
) -> None:
    """Show a queue, the count of its PodGroups in each phase, and its policy."""
    stored = objects.fetch(cluster, QUEUES, "", one_name(QUEUES, queue, name))
    show(stored, Queue, list(COLUMNS.values()), output)
    if output not in (Format.JSON, Format.YAML):
        if cluster.home is None:  # Volcano's commands print only what scripts for them expect.
            queue_policy.describe(cluster, stored["metadata"]["name"])
        queue_policy.warn_of(readable([stored], Queue))


@app.command("list")
@with_cluster
def list_command(cluster: Cluster, output: Output = None) -> None:
    """List the queues."""
    show(objects.fetch_all(cluster, QUEUES), Queue, list(COLUMNS.values()), output)


@app.command()
@with_cluster
def tree(
    cluster: Cluster, queue: QueueArgument = "", name: QueueName = "", output: Output = None
) -> None:
    """Show the tree of queues, with each one's use and limits. Give a name to see one branch."""
    top = one_name(QUEUES, queue, name) if queue or name else ""
    found = {each["metadata"]["name"]: each for each in objects.fetch_all(cluster, QUEUES)}
    if top and top not in found:
        raise CliError(f"there is no queue {top!r}")
    queues = {each.key: each for each in readable(found.values(), Queue)}
    rows = list(tree_rows(list(queues.values()), top))
    if output in (Format.JSON, Format.YAML):
        dump([found[each.metadata.name] for _, each in rows], output)
        return
    columns = [COLUMNS[title] for title in (_WIDE_TREE if output else _TREE)]
    policies = {each.key: queue_policy.brief(queues, each) for _, each in rows}
    if any(policies.values()):
        columns.append(Column("Policy", lambda each: policies[each.key]))
    cells = ([label, *(column.value(each) for column in columns)] for label, each in rows)
    print_table(["Name", *(column.title for column in columns)], cells)
    queue_policy.warn_of(each for _, each in rows)


def tree_rows(queues: list[Queue], top: str = "") -> Iterator[tuple[str, Queue]]:
    """Each queue after its parent, with its drawn label. Orphans and loops start new trees."""
    by_name = {queue.metadata.name: queue for queue in queues}
    children: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(by_name):
        children[by_name[name].parent].append(name)
    tops = sorted(by_name, key=lambda n: (by_name[n].parent in by_name, bool(by_name[n].parent), n))
    stack = [(name, "", "") for name in reversed(tops) if top in ("", name)]
    shown = set()
    while stack:
        name, branch, indent = stack.pop()
        if name in shown:
            continue
        shown.add(name)
        yield branch + name, by_name[name]
        below = [child for child in children[name] if child not in shown]
        for position, child in enumerate(reversed(below)):
            fork, stem = ("├── ", "│   ") if position else ("└── ", "    ")
            stack.append((child, indent + fork, indent + stem))


@app.command()
@with_cluster
def operate(
    cluster: Cluster,
    action: Annotated[Action, typer.Option("--action", "-a", help="What to do.")],
    queue: QueueArgument = "",
    name: QueueName = "",
    weight: Annotated[int, typer.Option("--weight", "-w", help="The weight, for update.")] = 0,
) -> None:
    """Open a queue, close it, or change its weight."""
    name = one_name(QUEUES, queue, name)
    if action == Action.UPDATE and weight < 1:
        raise CliError("update needs a --weight of 1 or more")
    stored = objects.fetch(cluster, QUEUES, "", name)
    if action == Action.UPDATE:
        cluster.client.patch(QUEUES, parse(stored, Queue), {"spec": {"weight": weight}})
    else:
        command = OPEN_QUEUE if action == Action.OPEN else CLOSE_QUEUE
        objects.send_command(cluster, QUEUES, stored, command)


@app.command()
@with_cluster
def delete(cluster: Cluster, queue: QueueArgument = "", name: QueueName = "") -> None:
    """Delete a queue."""
    objects.delete(cluster, QUEUES, "", one_name(QUEUES, queue, name))
