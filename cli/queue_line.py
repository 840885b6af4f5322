"""`pyroclast queue line`: who waits in a queue, in which order, why, and until when."""

import time
from typing import Annotated, NamedTuple

import typer

from cli import output
from cli.common import (
    AllNamespaces,
    CliError,
    Cluster,
    Namespace,
    name_argument,
    say,
    warn,
    with_cluster,
)
from cli.output import Format
from pyroclast.api import wording
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup, Verdict
from pyroclast.api.questions import MOST_IN_LINE, Answer, Line, Place, Question, fingerprint
from pyroclast.api.queue import QUEUES
from pyroclast.client import objects

app = typer.Typer()


class _Row(NamedTuple):
    group: PodGroup
    place: Place | None
    reason: str
    current: bool


@app.command()
@with_cluster
def line(
    cluster: Cluster,
    queue: Annotated[str, name_argument(QUEUES)],
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    limit: Annotated[
        int, typer.Option(min=1, max=MOST_IN_LINE, help="List at most this many jobs.")
    ] = 50,
    scheduler_name: Annotated[str, typer.Option(help="Which scheduler to ask.")] = "",
    form: output.Output = None,
) -> None:
    """Show the jobs that wait in a queue: their places, reasons and expected starts."""
    from pyroclast.kube.asking import ask

    if not 0 < len(queue) <= 253:
        raise CliError(f"there is no queue {queue!r}")
    namespace = "" if all_namespaces else cluster.namespace(namespace)
    groups = output.readable(objects.fetch_all(cluster, POD_GROUPS, namespace), PodGroup)
    answer = ask(cluster.client, Question(namespace, queue=queue, limit=limit), scheduler_name)
    known = {fingerprint(group.metadata.uid): group for group in groups}
    if answer.silence:
        rows = _stored_rows(groups, queue)[:limit]
    elif answer.line is None:
        raise CliError(f"there is no queue {queue!r}")
    else:
        rows = _rows(answer.line, known)
    marked = set(answer.line.partly_started if answer.line else ())
    partly = [group for mark, group in known.items() if mark in marked]
    if form in (Format.JSON, Format.YAML):
        output.dump(_data(queue, answer, rows) | {"partlyStarted": _named(partly)}, form)
        return
    if answer.silence:
        stored = "These are the stored reasons, which may be out of date."
        say(f"{answer.notice} {stored if rows else 'No waiting job is stored for that queue.'}")
    elif answer.line:
        say(_summary(queue, namespace, answer.line))
    if rows:
        _print(rows, queue, answer.at or time.time(), with_namespace=all_namespaces)
    if partly:
        listed = [_name(g) + f" in {g.metadata.namespace}" * all_namespaces for g in partly]
        say(f"Started, with more pods waiting: {wording.listed(listed)}.")
    if answer.line and (older := sum(not row.current for row in rows)):
        warn(f"the last {older} reasons may be out of date; `pyroclast why` renews one", "Note")


def _rows(found: Line, known: dict[str, PodGroup]) -> list[_Row]:
    """A group that was made since the list was read is left out."""
    return [
        _Row(known[entry.fingerprint], entry.place, entry.cause or "", entry.current)
        for entry in found.entries
        if entry.fingerprint in known
    ]


def _named(groups: list[PodGroup]) -> list[Json]:
    return [{"namespace": group.metadata.namespace, "name": _name(group)} for group in groups]


def _stored_rows(groups: list[PodGroup], queue: str) -> list[_Row]:
    """Oldest first. Their places are not shown, as only the scheduler knows those."""
    rows, unstarted = [], (GroupPhase.PENDING, GroupPhase.INQUEUE)
    for group in sorted(groups, key=lambda each: each.metadata.created):
        condition = group.verdict(Verdict.UNSCHEDULABLE)
        if group.queue == queue and (condition or group.phase in unstarted):
            rows.append(_Row(group, None, condition.reason if condition else "", current=False))
    return rows


def _summary(queue: str, namespace: str, found: Line) -> str:
    if not found.length:
        return f"No job waits to start in queue {queue}."
    verb = "waits" if found.length == 1 else "wait"
    text = f"{wording.count(found.length, 'job')} {verb} in queue {queue}"
    if found.own < found.length:
        text += f": {found.own} of namespace {namespace}, and {found.length - found.own} of others"
    shown = len(found.entries)
    listed = " The first is listed." if shown == 1 else f" The first {shown} are listed."
    return f"{text}.{listed if shown < found.own else ''}"


def _print(rows: list[_Row], queue: str, now: float, *, with_namespace: bool) -> None:
    table = []
    for group, place, reason, _ in rows:
        start = place and place.start
        cells = {
            "Place": place.position if place else "<unknown>",
            "Queue": group.queue,
            "Namespace": group.metadata.namespace,
            "Name": _name(group),
            "Age": output.age(group.metadata.creation_timestamp, now),
            "Reason": reason,
            "StartsIn": output.span(start - now) if start else "<unknown>",
        }
        table.append(cells)
    hidden = {"Namespace": not with_namespace, "Queue": all(r.group.queue == queue for r in rows)}
    titles = [title for title in table[0] if not hidden.get(title)]
    output.print_table(titles, ([cells[title] for title in titles] for cells in table))


def _data(queue: str, answer: Answer, rows: list[_Row]) -> Json:
    jobs = [
        {
            "place": place and place.position,
            "queue": group.queue,
            "namespace": group.metadata.namespace,
            "name": _name(group),
            "podGroup": group.metadata.name,
            "reason": str(reason),
            "current": current,
            "start": rfc3339(place.start) if place and place.start else None,
        }
        for group, place, reason, current in rows
    ]
    return {
        "scheduler": answer.silence_data(),
        "queue": queue,
        "waiting": answer.line and answer.line.length,
        "jobs": jobs,
    }


def _name(group: PodGroup) -> str:
    """A name that `pyroclast why` takes: a Job's own, or else `kind/name`."""
    owner = group.metadata.controller
    if owner and JOBS.is_target_of(owner):
        return owner.name
    if owner and owner.kind == JOBS.kind:
        return f"job.{owner.api_version.partition('/')[0]}/{owner.name}"
    return f"{owner.kind.lower()}/{owner.name}" if owner else f"podgroup/{group.metadata.name}"
