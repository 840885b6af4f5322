"""What all benchmarks share on the way in and out."""

import argparse
import json
import os
import platform
import sys
from dataclasses import dataclass, field

from pyroclast.api.meta import Json


class BenchmarkError(Exception):
    """Bad input, or a run whose figures would mean nothing. It is shown as one line."""


@dataclass(frozen=True)
class Report:
    figures: Json
    """The headline first, then what was run. In JSON they stand at the top level."""
    results: list[Json] = field(default_factory=list)
    """A table, with a row for each rival or size."""

    def as_json(self, name: str) -> str:
        whole = {"benchmark": name, **self.figures, "results": self.results, "machine": _machine()}
        return json.dumps(whole, indent=2)

    def as_text(self) -> str:
        lines = _aligned([[name, str(value)] for name, value in self.figures.items()])
        if self.results:
            cells = (each for row in self.results for each in row.items())
            header = list(dict.fromkeys(name for name, cell in cells if not isinstance(cell, list)))
            rows = [[str(row.get(name, "-")) for name in header] for row in self.results]
            lines += ["", *_aligned([header, *rows])]
        return "\n".join(lines)


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def positive(text: str) -> int:
    """The type of an argument that counts something."""
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _machine() -> Json:
    return {
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
