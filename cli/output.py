"""Tables for people and scripts, and whole objects as JSON or YAML."""

import json
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Generic

import msgspec
import typer

from cli.common import say, warn
from pyroclast.api.meta import Json, T, parse
from pyroclast.api.quantity import ResourceList
from pyroclast.terminal import printable

NONE = "<none>"
_GAP = "   "
# Words that PyYAML would leave unquoted and Go's YAML reader would take for booleans or numbers.
_NOT_TEXT_IN_GO = re.compile(r"([yYnN]|[-+]?(0o[0-7]+|[0-9._]+([eE][-+]?[0-9]+)?))$")


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"


Output = Annotated[
    Format | None,
    typer.Option("--output", "-o", help="Print whole objects, or with wide, more columns."),
]


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    value: Callable[[T], object]
    wide: bool = False


def show(
    found: Json | list[Json], model: type[T], columns: Sequence[Column[T]], output: Format | None
) -> None:
    """Print one object or a list of them, in the form that `-o` asks for."""
    if output in (Format.JSON, Format.YAML):
        dump(found, output)
        return
    shown = [column for column in columns if output or not column.wide]
    objects = readable(found if isinstance(found, list) else [found], model)
    if not objects:
        say("No resources found")
        return
    rows = [[column.value(each) for column in shown] for each in objects]
    print_table([column.title for column in shown], rows)


def readable(found: Iterable[Json], model: type[T]) -> list[T]:
    """The objects that can be parsed. Any other is reported and skipped."""
    objects = []
    for each in found:
        try:
            objects.append(parse(each, model))
        except msgspec.ValidationError as error:
            warn(f"cannot read {each['metadata']['name']}: {error}")
    return objects


class Table:
    """No cell is empty, cut or wrapped, so that `awk` finds each in its column."""

    def __init__(self, titles: Sequence[str], indent: str = "") -> None:
        self._unprinted = [list(map(printable, titles))]
        self._widths = [0] * len(titles)
        self._indent = indent

    def print(self, rows: Iterable[Sequence[object]]) -> None:
        """The titles come before the first rows. Later rows keep to their columns, if they fit."""
        cells = [*self._unprinted, *([printable(cell) or NONE for cell in row] for row in rows)]
        self._unprinted = []
        for at, column in enumerate(zip(*cells, strict=True)):
            self._widths[at] = max(self._widths[at], *map(len, column))
        for row in cells:
            print(self._indent + _GAP.join(map(str.ljust, row, self._widths)).rstrip())


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    Table(titles, indent).print(rows)


def dump(found: Json | list[Json], output: str) -> None:
    if isinstance(found, list):
        found = {"apiVersion": "v1", "kind": "List", "items": found}
    print(_json(found) if output == Format.JSON else _yaml(found), end="")


def _json(value: Json) -> str:
    return json.dumps(value, indent=2) + "\n"


def _yaml(value: Json) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NOT_TEXT_IN_GO, None)
    return yaml.dump(value, Dumper=Dumper, sort_keys=False, width=2**20)


def age(since: datetime | None, now: float | None = None) -> str:
    """Time gone by, in two units while the second still matters: `45s`, `3m20s`, `5h`, `12d`."""
    if since is None:
        return "<unknown>"
    return span((time.time() if now is None else now) - since.timestamp())


def span(length: float) -> str:
    """A number of seconds, in the same form."""
    seconds = max(0, int(length))
    if seconds < 120:
        return f"{seconds}s"
    minutes, hours = seconds // 60, seconds // 3600
    if minutes < 180:
        return f"{minutes}m{seconds % 60}s" if minutes < 10 and seconds % 60 else f"{minutes}m"
    if hours < 48:
        return f"{hours}h{minutes % 60}m" if hours < 8 and minutes % 60 else f"{hours}h"
    return f"{hours // 24}d{hours % 24}h" if hours < 192 and hours % 24 else f"{hours // 24}d"


def resources(quantities: ResourceList) -> str:
    return ",".join(f"{name}={quantities[name]}" for name in sorted(quantities))
