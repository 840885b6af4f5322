"""`pyroclast usage`."""

import csv
import json
import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from cli.common import Cluster, as_flags, name_option, say, with_cluster
from cli.output import print_table
from pyroclast.api import names
from pyroclast.api.queue import QUEUES
from pyroclast.client.accounts import month_usage
from pyroclast.terminal import printable
from pyroclast.usage.rows import FIGURES, Row

app = typer.Typer()

_TITLES = {
    "gpuHours": "GPU-HOURS",
    "cpuHours": "CPU-HOURS",
    "memoryGibHours": "MEMORY-GIB-HOURS",
    "lostGpuHours": "LOST-GPU-HOURS",
    "lostCpuHours": "LOST-CPU-HOURS",
}


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command()
@with_cluster
def usage(
    cluster: Cluster,
    month: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM", help="A calendar month in UTC.", show_default="this month"),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            help="Group by any of queue, user, namespace and model.", show_default="queue"
        ),
    ] = None,
    queue: Annotated[
        str, name_option(QUEUES, "--queue", "-q", help="Only this queue and those below it.")
    ] = "",
    output: Annotated[
        Format, typer.Option("--output", "-o", help="The output format.")
    ] = Format.TABLE,
    system_namespace: Annotated[
        str, typer.Option(help="Where Pyroclast is installed.")
    ] = names.SYSTEM_NAMESPACE,
) -> None:
    """Show a month's GPU, CPU and memory hours, and how many were lost to evictions."""
    with as_flags("by", "month", "queue"):
        found, keys, name = month_usage(
            cluster, month, ",".join(by or ["queue"]), queue, system_namespace
        )
    if output is Format.JSON:
        print(json.dumps(found.rows(keys), indent=2))
    elif output is Format.CSV:
        _print_csv(found.rows(keys), (*keys, *FIGURES))
    elif listed := found.rows(keys):
        totals = found.rows(()) if len(listed) > 1 else []
        print_usage([*listed, *({keys[0]: "TOTAL"} | total for total in totals)], keys)
    else:
        say(f"No usage is recorded for {name}")


def print_usage(rows: Sequence[Row], keys: Sequence[str]) -> None:
    cells = [
        [*(row.get(key) or "-" for key in keys), *(_hours(row[figure]) for figure in _TITLES)]
        for row in rows
    ]
    print_table([*map(str.upper, keys), *_TITLES.values()], cells)


def _hours(value: float) -> str:
    return f"{value:.4f}" if 0 < value < 1 else f"{value:.2f}"


def _print_csv(rows: Sequence[Row], columns: Sequence[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: str | float) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    if not isinstance(value, str):
        return f"{value:.8f}".rstrip("0").rstrip(".")
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
