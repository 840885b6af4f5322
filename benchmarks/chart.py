"""`python -m benchmarks.chart REPORT.json... > chart.svg` draws reports saved with `--json`."""

import json
import sys
from collections.abc import Iterable, Iterator
from html import escape
from itertools import groupby
from pathlib import Path

from benchmarks.contenders import BareApi, Pyroclast
from pyroclast.api.meta import Json

_SHOWN = {
    "binds": ("pods_per_second", "Pods bound a second, from a backlog (more is better)"),
    "jobs": ("seconds", "Seconds from submitted to bound, Jobs x pods: {burst} (less is better)"),
    "latency": ("milliseconds", "Milliseconds to start one Job of 8 pods (less is better)"),
    "admission": ("jobs_per_second", "Jobs admitted a second (more is better)"),
}
_COLOURS = {Pyroclast.name: "#d9480f", BareApi.name: "#ced4da"}
_RIVAL = "#5c7c99"
_WIDTH, _LEFT, _BAR, _LINE = 640, 120, 440, 20


def draw(reports: Iterable[Json]) -> str:
    parts, y = [], 4
    for title, values in (panel for report in reports for panel in _panels(report)):
        y += _LINE
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, value in values.items():
            y += _LINE
            length = round(_BAR * value / max(values.values()))
            shown = f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
            parts += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LEFT}" y="{y - 12}" width="{length}" height="15"'
                f' fill="{_COLOURS.get(name, _RIVAL)}"/>',
                f'<text x="{_LEFT + length + 6}" y="{y}">{shown}</text>',
            ]
        y += _LINE // 2
    size = f'width="{_WIDTH}" height="{y + 4}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
    lines = [f'{opening} font-size="13">', f'<rect {size} fill="white"/>', *parts, "</svg>"]
    return "\n".join(lines)


def _panels(report: Json) -> Iterator[tuple[str, dict[str, float]]]:
    if report["benchmark"] in _SHOWN:
        figure, title = _SHOWN[report["benchmark"]]
        for burst, rows in groupby(report["results"], lambda row: row.get("burst")):
            yield title.format(burst=burst), {row["name"]: row[figure] for row in rows}


if __name__ == "__main__":
    print(draw(json.loads(Path(name).read_text()) for name in sys.argv[1:]))
