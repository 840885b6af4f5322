"""`pyroclast snapshot` and `pyroclast simulate`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from cli.common import CliError, Cluster, warn, with_cluster
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.meta import Json, Resource
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.client.served import as_served
from pyroclast.kube.errors import ApiError, NotFoundError
from pyroclast.terminal import printable_json

if TYPE_CHECKING:
    from simulator.input.snapshot import Snapshot
    from simulator.report.results import Result

app = typer.Typer()

_TRY = "A second set-up, shown beside the first"
_STANDARD_OUTPUT = Path("-")
SystemNamespace = Annotated[str, typer.Option(help="Where the scheduler is installed.")]
SchedulerNames = Annotated[
    list[str] | None,
    typer.Option(
        "--scheduler-name", help="A schedulerName that Pyroclast serves.", show_default="volcano"
    ),
]


def take_snapshot(
    cluster: Cluster, system_namespace: str, scheduler_names: list[str]
) -> "Snapshot":
    from scheduler.devices.vgpu.settings import HAMI_SELECTOR
    from simulator.input.snapshot import take

    refused: dict[str, ApiError] = {}

    def items(resource: Resource[Any]) -> Iterator[bytes]:
        varies = resource.optional or resource.older_versions
        try:
            if served := as_served(cluster.client, resource) if varies else resource:
                yield from cluster.client.items(served)
        except NotFoundError:
            warn(f"the cluster does not serve {resource.plural}.{resource.group}")
        except ApiError as error:
            if error.code != 403 or not resource.optional:
                raise
            refused[f"{resource.plural}.{resource.group}"] = error

    def hami_maps(namespace: str) -> list[Data]:
        try:
            return cluster.client.list(CONFIG_MAPS, namespace, labelSelector=HAMI_SELECTOR)
        except ApiError as error:
            warn(f"cannot look for HAMi's resource names in {namespace}: {error}")
            return []

    taken = take(
        items,
        lambda namespace, name: cluster.client.get(CONFIG_MAPS, namespace, name),
        hami_maps,
        time.time(),
        system_namespace,
        scheduler_names,
    )
    for kind, error in refused.items():
        if kind.endswith(RESOURCE_CLAIMS.group) and any(map(_has_claims, taken.objects)):
            raise error
    if refused:
        taken.notes.append(f"Left out, for lack of the right to list them: {', '.join(refused)}.")
    return taken


def _has_claims(body: Json) -> bool:
    spec, status = body.get("spec", {}), body.get("status", {})
    return "resourceClaims" in spec or "extendedResourceClaimStatus" in status


@app.command()
@with_cluster
def snapshot(
    cluster: Cluster,
    file: Annotated[Path, typer.Argument(help="Where to save it; - for standard output.")] = Path(
        "snapshot.json"
    ),
    system_namespace: SystemNamespace = names.SYSTEM_NAMESPACE,
    scheduler_name: SchedulerNames = None,
) -> None:
    """Save the cluster's scheduling state, without secrets, variables or commands."""
    _check_destination(file)
    taken = take_snapshot(cluster, system_namespace, scheduler_name or [names.SCHEDULER_NAME])
    for note in taken.notes:
        warn(note, "Note")
    _write(file, printable_json(msgspec.json.format(msgspec.json.encode(taken), indent=1)) + b"\n")


@app.command()
def simulate(
    files: Annotated[
        list[Path], typer.Argument(help="A snapshot, YAML files, CSV traces, or folders of them.")
    ],
    conf: Annotated[
        Path | None,
        typer.Option(help="The scheduler's configuration.", show_default="the snapshot's, if any"),
    ] = None,
    run_time: Annotated[
        str,
        typer.Option(help="The run time of batch pods that declare none.", show_default="for ever"),
    ] = "",
    until: Annotated[str, typer.Option(help="Stop after this much simulated time.")] = "",
    scheduler_name: SchedulerNames = None,
    encoding: Annotated[
        list[str] | None,
        typer.Option(
            help="An encoding that the traces may be in, such as gbk; repeatable.",
            show_default="utf-8, windows-1252, gb18030 or cp932",
        ),
    ] = None,
    try_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--try",
            help="Compare with a set-up that has this file's objects. They replace any of the "
            "same kind and name.",
            rich_help_panel=_TRY,
        ),
    ] = None,
    try_conf: Annotated[
        Path | None,
        typer.Option(help="Compare with this scheduler configuration.", rich_help_panel=_TRY),
    ] = None,
    try_nodes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COUNT[:NODE]",
            help="Compare with more copies of a node, by default of the commonest kind.",
            rich_help_panel=_TRY,
        ),
    ] = None,
    try_limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUEUE:RESOURCE=AMOUNT",
            help="Compare with this capability for a queue. The amount none removes a limit.",
            rich_help_panel=_TRY,
        ),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(help="Write all results here; - for standard output.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a report with a timeline here.")] = None,
) -> None:
    """Run the scheduler in virtual time, with no cluster: what starts, when, and why not."""
    from cli import simulation_view
    from simulator.errors import InputError
    from simulator.input import reading, traces
    from simulator.input.changes import Changes, changed
    from simulator.input.scenario import Scenario

    changes = Changes(try_files or (), try_conf, try_nodes or (), try_limit or ())
    for path in filter(None, (json, html)):
        _check_destination(path, [*files, *changes.files, *filter(None, (conf, try_conf))])
    base = Scenario(run_time=_seconds("--run-time", run_time), until=_seconds("--until", until))
    base.scheduler_names = tuple(scheduler_name or base.scheduler_names)
    base.encodings = tuple(map(_encoding, encoding or ())) or base.encodings
    try:
        reading.read_files(base, files)
        if conf:
            reading.read_configuration(base, conf)
        traces.add_implied(base)
        results = simulation_view.run_all([base, changed(base, changes)] if changes else [base])
    except InputError as error:
        raise CliError(error) from None
    _deliver(results, json, html)


def _deliver(results: "list[Result]", json: Path | None, html: Path | None) -> None:
    from cli import simulation_view
    from simulator.report import formats

    for note in dict.fromkeys(note for result in results for note in result.notes):
        warn(note, "Note")
    if _STANDARD_OUTPUT not in (json, html):
        simulation_view.show(results)
    if json:
        _write(json, formats.as_json(results))
    if html:
        _write(html, formats.as_html(results))


def _seconds(flag: str, text: str) -> float | None:
    try:
        seconds = parse_duration(text) if text else None
    except DurationError as error:
        raise CliError(f"{flag}: {error}") from None
    if seconds is not None and seconds < 0:
        raise CliError(f"{flag}: must not be negative")
    return seconds


def _encoding(name: str) -> str:
    from chardet.registry import lookup_encoding

    if known := lookup_encoding(name):
        return known
    raise CliError(f"--encoding: {name!r} is not a known encoding, such as utf-8, gbk or big5")


def _check_destination(path: Path, inputs: list[Path] | None = None) -> None:
    """Before the work, which may be long."""
    if path.is_dir() or not path.parent.is_dir():
        cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise CliError(f"cannot write {path}: {cause}")
    if path.resolve() in (each.resolve() for each in inputs or ()):
        raise CliError(f"cannot write {path}: it is one of the inputs")


def _write(path: Path, data: bytes) -> None:
    if path == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(data)
        return
    try:
        path.write_bytes(data)
    except OSError as error:
        raise CliError(f"cannot write {path}: {error.strerror}") from None
    sys.stdout.flush()
    warn(path, "Wrote")
