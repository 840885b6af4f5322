"""`pyroclast node maintain`."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from cli import output
from cli.common import CliError, Cluster, say, warn, with_cluster
from cli.gpus import checked_reason
from cli.node_edits import NodeNames, Selector, annotate, find_nodes
from cli.node_survey import WindowView, window_views
from cli.nodes import Columns, show
from cli.times import read_length, read_time, with_zone
from pyroclast.api.core import Node
from pyroclast.api.maintenance import MAINTENANCE, MOST_WINDOWS, Window, schedule_of, write_schedule

app = typer.Typer()

_COLUMNS: Columns[WindowView] = {
    "Node": lambda view: view.node,
    "Start": lambda view: view.start,
    "End": lambda view: view.end,
    "Reason": lambda view: view.reason,
}


@app.command()
@with_cluster
def maintain(
    cluster: Cluster,
    names: NodeNames = None,
    selector: Selector = "",
    at: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="The start: now, +2h, 22:00, 2027-01-05 08:00 or RFC 3339. Without a zone it is"
            " your local time.",
        ),
    ] = "",
    length: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="How long it lasts, as 4h or 2d.")
    ] = "",
    reason: Annotated[str, typer.Option(help="A note, which --list shows.")] = "",
    listing: Annotated[bool, typer.Option("--list", help="List the windows to come.")] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Cancel all windows, or the one that covers --at.")
    ] = False,
    form: output.Output = None,
) -> None:
    """Plan maintenance. Until it begins, a node starts only work that will end in time."""
    now = time.time()
    if listing or not (names or selector or at or length or reason or cancel):
        if at or length or reason or cancel:
            raise CliError("--list takes none of --at, --for, --reason and --cancel")
        _list(find_nodes(cluster, names, selector), form, now)
        return
    if not names and not selector:
        raise CliError("name a node, or give --selector")
    if cancel and (length or reason):
        raise CliError("--cancel takes neither --for nor --reason")
    if not cancel and not (at and length):
        raise CliError("give --at and --for, as in --at +2h --for 4h; or --list, or --cancel")
    start = read_time("--at", at, now) if at else None
    if not (nodes := find_nodes(cluster, names, selector)):
        raise CliError(f"no node matches --selector {selector!r}")
    if cancel or start is None:
        _cancel(cluster, nodes, start, now)
    else:
        end = start + read_length("--for", length)
        _plan(cluster, nodes, Window(start, end, checked_reason(reason)), now)


def _list(nodes: Sequence[Node], form: output.Format | None, now: float) -> None:
    views = []
    for node in nodes:
        schedule = schedule_of(node, now)
        views += window_views(node, schedule.windows)
        if schedule.problem:
            warn(f"node {node.key}: {schedule.problem}")
    show(sorted(views, key=lambda view: view.start), _COLUMNS, {}, form)


def _plan(cluster: Cluster, nodes: Sequence[Node], window: Window, now: float) -> None:
    if window.end <= now:
        raise CliError(f"--at: that maintenance would have ended at {with_zone(window.end)}")
    change = partial(_with_window, window, now)
    for node in nodes:
        change(node)  # one node's refusal must come before any is changed
    for node in nodes:
        annotate(cluster, node, change)
        say(f"Node {node.key} has maintenance {_period(window)}.")
    if window.start > now:
        say("Until then, only work whose declared run time ends before that starts there.")
    say("Running work is not stopped.")


def _with_window(window: Window, now: float, node: Node) -> dict[str, str | None]:
    """It replaces a window with the same start. Lines that cannot be read are kept."""
    schedule = schedule_of(node, now)
    others = [each for each in schedule.windows if each.start != window.start]
    if len(others) >= MOST_WINDOWS:
        raise CliError(f"node {node.key} has {MOST_WINDOWS} maintenance windows, which is the most")
    return {MAINTENANCE: write_schedule([*others, window], schedule.unreadable)}


def _cancel(cluster: Cluster, nodes: Sequence[Node], at: float | None, now: float) -> None:
    def is_meant(window: Window) -> bool:
        return at is None or window.start <= at < window.end

    def without(node: Node) -> dict[str, str | None]:
        schedule = schedule_of(node, now)
        cancelled[:] = filter(is_meant, schedule.windows)
        kept = (each for each in schedule.windows if not is_meant(each))
        return {MAINTENANCE: None if at is None else write_schedule(kept, schedule.unreadable)}

    cancelled: list[Window] = []
    for node in nodes:
        annotate(cluster, node, without)
        for window in cancelled:
            say(f"Cancelled the maintenance of node {node.key} {_period(window)}.")
        if not cancelled:
            say(f"Node {node.key} has no maintenance{f' at {with_zone(at)}' if at else ''}.")


def _period(window: Window) -> str:
    return f"from {with_zone(window.start)} until {with_zone(window.end)}"
