"""Results as JSON, and as one HTML page that needs no other file and runs no script."""

from collections.abc import Sequence

import jinja2
import msgspec

from pyroclast.terminal import printable, printable_json
from simulator.report import charts, tabulation
from simulator.report.results import FORMAT_VERSION, Result

_MOST_ROWS = 200


def as_json(results: Sequence[Result]) -> bytes:
    encoded = msgspec.json.encode({"formatVersion": FORMAT_VERSION, "setups": results})
    return printable_json(msgspec.json.format(encoded)) + b"\n"


def as_html(results: Sequence[Result]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("simulator.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["stuck"] = tabulation.is_stuck
    page = environment.get_template("report.html").render(
        results=results,
        compared=len(results) > 1,
        end=charts.horizon(results),
        most=_MOST_ROWS,
        notes=dict.fromkeys(note for each in results for note in each.notes),
        charts=charts,
        words=tabulation,
    )
    return "\n".join(map(printable, page.split("\n"))).encode()
