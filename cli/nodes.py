"""`pyroclast node list` and `release`."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import typer

from cli import claimed_gpus, output
from cli.common import CliError, Cluster, say, warn, with_cluster
from cli.node_edits import NodeNames, Selector, annotate, find_nodes
from cli.node_survey import NodeView, node_view, pods_by_node
from cli.output import Format
from pyroclast.api.cordons import QUARANTINED, QUARANTINED_GPUS
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.node_failures import MOST_FAILURES

app = typer.Typer(no_args_is_help=True, help="See nodes' GPUs and failures; plan maintenance.")

View = TypeVar("View")
Columns = dict[str, Callable[[View], object]]


def show(
    views: Sequence[View], columns: Columns[View], wide: Columns[View], form: Format | None
) -> None:
    if form in (Format.JSON, Format.YAML):
        output.dump(list(map(msgspec.to_builtins, views)), form)
    elif views:
        columns = columns | wide if form else columns
        output.print_table(list(columns), ([cell(v) for cell in columns.values()] for v in views))
    else:
        say("No resources found")


def known(value: float | None) -> str:
    return "<unknown>" if value is None else str(value)


def _next_maintenance(view: NodeView) -> str:
    if any(MAINTENANCE in each and not each.startswith("metadata.") for each in view.problems):
        return "<invalid>"
    return "".join(f"{each.start}/{each.end}" for each in view.maintenance[:1])


_COLUMNS: Columns[NodeView] = {
    "Name": lambda view: view.name,
    "State": lambda view: view.state,
    "Models": lambda view: ",".join(view.models),
    "GPUs": lambda view: str(view.gpus),
    "InUse": lambda view: known(view.gpus_in_use),
    "Cordoned": lambda view: str(len(view.cordoned_gpus) + len(view.quarantined_gpus)),
    "Failures": lambda view: f"{view.failures}{'+' * (view.failures >= MOST_FAILURES)}",
    "Maintenance": _next_maintenance,
}
_WIDE: Columns[NodeView] = {
    "FailedJobs": lambda view: str(view.failed_jobs),
    "LastFailure": lambda view: view.last_failure or "",
    "CordonedGPUs": lambda view: ",".join([*view.cordoned_gpus, *view.quarantined_gpus]),
    "Reason": lambda view: view.reason or "".join(each.reason for each in view.maintenance[:1]),
}


@app.command("list")
@with_cluster
def list_nodes(
    cluster: Cluster, names: NodeNames = None, selector: Selector = "", form: output.Output = None
) -> None:
    """List nodes with their GPUs, the failures of the last 24 hours, and their next maintenance."""
    nodes, pods, now = find_nodes(cluster, names, selector), pods_by_node(cluster), time.time()
    claimed = claimed_gpus.views_by_node(cluster)
    views = [
        node_view(node, None if pods is None else pods[node.key], now, claimed.get(node.key, ()))
        for node in nodes
    ]
    show(views, _COLUMNS, _WIDE, form)
    for view in views:
        for problem in view.problems:
            warn(f"node {view.name}: {problem}")


@app.command()
@with_cluster
def release(cluster: Cluster, names: NodeNames = None, selector: Selector = "") -> None:
    """End the quarantine of nodes, and of their GPUs."""
    if not names and not selector:
        raise CliError("name a node, or give --selector")
    for node in find_nodes(cluster, names, selector):
        if annotate(cluster, node, lambda _: dict.fromkeys((QUARANTINED, QUARANTINED_GPUS))):
            say(f"Released node {node.key} from quarantine.")
        else:
            say(f"Nothing of node {node.key} is in quarantine.")
