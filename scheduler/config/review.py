"""Every problem of a configuration, and what is left of it once its mistakes are taken out.

Only a plugin knows its arguments. So each is built on a spare cluster, and built again without
any value that it objects to.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pyroclast.spelling import did_you_mean
from scheduler.config.arguments import ArgumentError, Arguments
from scheduler.config.metrics import KEYS, read_metrics
from scheduler.config.parsing import Configuration, Entry, parse_configuration
from scheduler.config.problems import ConfigurationError, Effect, Problem
from scheduler.config.tuning import tuned
from scheduler.devices.vgpu.settings import DeviceConfig
from scheduler.engine.profile import Settings
from scheduler.engine.protocols import Plugin, Shares, Shuffler
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins import catalogue
from scheduler.plugins.keep_pending import WAIVER
from scheduler.plugins.load.samples import LoadPlugin

T = TypeVar("T")

_WAIVABLE = ("extender", "numa-aware", "rescheduling", "tdm", "usage")


@dataclass(frozen=True)
class Review:
    configuration: Configuration
    text: str
    """That configuration as a file, which `assemble` accepts. Empty if it is refused."""
    problems: list[Problem]
    """In the order of their lines."""

    def having(self, *effects: Effect) -> list[Problem]:
        return [problem for problem in self.problems if problem.effect in effects]


def review(text: str) -> Review:
    parsed, problems = parse_configuration(text)
    try:
        plugins = _one_sets_shares(_usable_plugins(parsed, problems), problems)
        metrics = _usable_metrics(parsed.metrics, plugins, problems)
        actions = (
            _read(entry, partial(tuned, Settings()), problems)[0]
            for entry in parsed.action_arguments
        )
        configuration = Configuration(parsed.actions, plugins, tuple(actions), metrics)
        usable = configuration.text()
    except RecursionError:
        configuration, usable = Configuration(), ""
        problems.append(Problem(Effect.REFUSED, 1, "", "the file is nested too deeply"))
    refused = any(problem.effect is Effect.REFUSED for problem in problems)
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem.line)
    return Review(configuration, "" if refused else usable, ordered)


def _usable_plugins(parsed: Configuration, problems: list[Problem]) -> list[tuple[Entry, bool]]:
    """The plugins that can be built, each with whether it sets the queues' shares."""
    usable = []
    for listed in parsed.plugins:
        if _is_waived(listed):
            cause = f"plugin {listed.name} is left out, since it has the argument {WAIVER}"
            problems.append(Problem(Effect.HARMLESS, listed.line, listed.name, cause))
            continue
        try:
            entry, plugin = _read(listed, partial(_build, listed), problems)
            usable.append((entry, any(isinstance(part, Shares) for part in plugin.parts())))
        except Exception as error:  # another package's plugin may raise anything
            problems.append(Problem(Effect.IGNORED, listed.line, listed.name, _why(listed, error)))
            continue
        shuffles = isinstance(plugin, Shuffler) and entry.switches.get("Victim", True)
        if shuffles and "shuffle" not in parsed.actions:
            cause = f"plugin {entry.name} takes no pod off its node without the action shuffle"
            problems.append(Problem(Effect.HARMLESS, entry.line, entry.name, cause))
    return usable


def _is_waived(entry: Entry) -> bool:
    with suppress(ArgumentError):
        return entry.name in _WAIVABLE and Arguments("", entry.arguments).flag(WAIVER, False)
    return False


def _usable_metrics(
    metrics: Entry | None, plugins: tuple[Entry, ...], problems: list[Problem]
) -> Entry | None:
    """The map is looked at only if a plugin needs it."""
    readers = [each for each in plugins if issubclass(catalogue.load(each.name), LoadPlugin)]
    if metrics is None or not readers:
        for each in readers:
            cause = f"plugin {each.name} knows no node's load, since there is no source in metrics"
            problems.append(Problem(Effect.HARMLESS, each.line, each.name, cause))
        return None
    known = copy.copy(metrics.arguments)
    for key in metrics.arguments.keys() - KEYS:  # it is not named, as it may be part of a password
        cause = f"metrics: a key is not known{did_you_mean(key, KEYS)}"
        problems.append(Problem(Effect.IGNORED, known.line_of(key), "metrics", cause))
        del known[key]
    try:
        return _read(replace(metrics, arguments=known), read_metrics, problems)[0]
    except ArgumentError as error:
        if all(each.cause != error.cause for each in problems):
            problems.append(Problem(Effect.IGNORED, error.line, "metrics", error.cause))
        return None


def _build(entry: Entry, arguments: Arguments) -> Plugin:
    if entry.name in _WAIVABLE:
        arguments.flag(WAIVER, False)
    return catalogue.load(entry.name)(Cluster(DeviceConfig()), arguments)


def _why(entry: Entry, error: Exception) -> str:
    if isinstance(error, catalogue.LoadError):
        return str(error)
    cause = error.cause if isinstance(error, ConfigurationError) else repr(error)
    return f"plugin {entry.name} cannot start: {cause}"


def _read(
    entry: Entry, reader: Callable[[Arguments], T], problems: list[Problem]
) -> tuple[Entry, T]:
    """The entry without the arguments that `reader` rejects or ignores, and `reader`'s result."""
    values = copy.deepcopy(entry.arguments)  # YAML anchors let entries share them

    def take_out(error: ArgumentError) -> None:
        holder: Any = values
        for key in error.path[:-1]:
            holder = holder[key]
        del holder[error.path[-1]]
        name = "/".join(map(str, (entry.name, *error.path)))
        problems.append(Problem(Effect.IGNORED, error.line, name, error.cause))

    while True:
        arguments = Arguments(entry.name, values, entry.switches)
        try:
            result = reader(arguments)
            break
        except ArgumentError as error:
            if error.path[0] not in values:
                raise  # it cannot do without that argument
            take_out(error)
    for unread in arguments.unread():
        take_out(unread)
    problems += arguments.problems
    return replace(entry, arguments=values), result


def _one_sets_shares(
    plugins: list[tuple[Entry, bool]], problems: list[Problem]
) -> tuple[Entry, ...]:
    """Only one plugin may set the queues' shares: the first listed, with drf ranked last.

    The others are dropped, except drf, which is still useful with its hierarchy turned off.
    """
    rivals = [entry.name for entry, sets_shares in plugins if sets_shares]
    winner = min(rivals, key=lambda name: name == "drf", default=None)
    kept = []
    for entry, sets_shares in plugins:
        if not sets_shares or entry.name == winner:
            kept.append(entry)
            continue
        name = entry.name
        if name == "drf":
            name = "drf/enableHierarchy"
            kept.append(replace(entry, switches=entry.switches | {"Hierarchy": False}))
        cause = f"{name.replace('/', ': ')}: another plugin already sets shares ({winner})"
        problems.append(Problem(Effect.IGNORED, entry.line, name, cause))
    return tuple(kept)
