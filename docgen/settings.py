"""The scheduler's actions, settings and plugins.

The descriptions are in docstrings: some text, and then under `Arguments:` a `name: text` for each
argument. A name may have a `<placeholder>`. The arguments that really exist, and their defaults,
are found by watching the code read an empty configuration.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import TypeVar

import msgspec

from docgen.markdown import DescriptionError, code, described, paragraph, table, value
from pyroclast.api.duration import short_duration
from scheduler.config.arguments import ArgumentError, Arguments
from scheduler.config.loading import Lined
from scheduler.config.metrics import read_metrics
from scheduler.config.parsing import ACTIONS
from scheduler.config.tuning import tuned
from scheduler.devices.vgpu.settings import DeviceConfig
from scheduler.engine.profile import Settings
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins import catalogue

V = TypeVar("V")


class _Recorder(Arguments):
    """Notes each argument that is read, with its default, and each that is ignored."""

    def __init__(self) -> None:
        super().__init__("", Lined())
        self.defaults: dict[str, object] = {}
        self.ignored: list[str] = []

    def read(self, name: str, kind: type[V], default: V) -> V:
        self.defaults.setdefault(name, msgspec.to_builtins(default))
        return default

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        return self.text(name, choices[0])

    def duration(self, name: str, default: float) -> float:
        self.text(name, short_duration(default) if default else "")
        return default

    def ignore(self, *names: str) -> None:
        self.ignored += names


def page() -> Iterator[str]:
    yield "# Scheduler settings"
    yield paragraph(
        """[Configure the scheduler](../administrators/configure-scheduler.md) shows where these
        go. The order of the actions does not matter. Each argument is
        followed by its default, if it has one."""
    )
    yield "## Actions"
    yield table(("Action", "Effect"), ((f"`{n}`", described(n, t)) for n, t in ACTIONS.items()))
    yield "## Settings"
    yield section("settings", tuned.__doc__, partial(tuned, Settings()))
    yield "## Plugins"
    yield f"These are active even if you do not list them: {code(catalogue.ALWAYS_ON)}."
    for name, point in catalogue.available().items():
        if point.module.startswith("scheduler.plugins."):
            plugin = catalogue.load(name)
            build = partial(plugin, Cluster(DeviceConfig()))
            yield section(name, plugin.__doc__, build, f"**`{name}`**: ")
    yield "## Source of load"
    yield section("metrics", read_metrics.__doc__, read_metrics)


def section(
    owner: str, docstring: str | None, reader: Callable[[Arguments], object], title: str = ""
) -> str:
    """The docstring's text, and a list of the arguments that `reader` reads."""
    text, _, listed = inspect.cleandoc(docstring or "").partition("\nArguments:\n")
    entries = dict(re.findall(r"^ {4}(\S+): (.*(?:\n {8}.*)*)", listed, re.MULTILINE))
    arguments = _Recorder()
    with suppress(ArgumentError):  # a required argument is missing
        reader(arguments)
    patterns = [re.sub("<.*>", "*", name) for name in entries]
    for name in arguments.defaults:
        if not any(fnmatchcase(name, pattern) for pattern in patterns):
            raise DescriptionError(f"{owner}: argument {name} has no description")
    text = described(owner, text)
    if arguments.ignored:
        text += f" Accepted without effect: {code(arguments.ignored)}."
    lines = [paragraph(title + text)]
    for name, entry in entries.items():
        if name not in arguments.defaults and "<" not in name:
            raise DescriptionError(f"{owner}: argument {name} is described, but never read")
        default = value(arguments.defaults.get(name))
        lines.append(paragraph(f"`{name}`{default and f' ({default})'}: {entry}", "- "))
    return "\n".join(lines)
