"""From the text of a configuration to its actions and plugins.

A file is refused only where Volcano's loader refuses it. Any other mistake is left out and noted.
"""

import contextlib
import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

from pyroclast.api.documents import DocumentError, decode_text, read_documents
from pyroclast.spelling import did_you_mean
from scheduler.config.arguments import LETTERS
from scheduler.config.loading import Lined, dump, load
from scheduler.config.metrics import public_url, without_credentials
from scheduler.config.problems import ConfigurationError, Effect, Problem

CONFIG_KEY = "volcano-scheduler.conf"
URL_PREFIX = "extender.urlPrefix"
ACTIONS = {
    "enqueue": "Admits groups as they fit, and keeps room for running groups' `minResources`. "
    "Without it, only closed queues and ResourceQuotas keep a group `Pending`.",
    "allocate": "Places pods, including best-effort ones. Without it they wait, and `config "
    "check` fails.",
    "backfill": "Places best-effort pods if `allocate` is missing.",
    "preempt": "Evicts work of lower priority in the same queue.",
    "reclaim": "Evicts work of other queues that are over their share.",
    "gangpreempt": "The same as `preempt`.",
    "gangreclaim": "The same as `reclaim`.",
    "consolidate": "Moves pods so that a waiting gang fits. Volcano does not have this action.",
    "shuffle": "Moves or evicts the pods that `rescheduling` and `tdm` choose.",
}
"""Each action, with its description for the manual."""
_VOLCANO_SWITCHES = """enableJobOrder enableJobReady enableJobPipelined enableJobEnqueued
enableJobStarving enableTaskOrder enableQueueOrder enablePreemptable enableReclaimable
enablePreemptive enablePredicate enableBestNode enableNodeOrder enableTargetJob enableReservedNodes
enableHierarchy enabledVictim enabledOverused enabledAllocatable enabledHyperNodeOrder
enabledHyperNodeGradient enabledSubJobReady enabledSubJobPipelined enabledSubJobOrder
EnabledClusterOrder"""
_BY_VOLCANO = {key: key[len("enable") :].removeprefix("d") for key in _VOLCANO_SWITCHES.split()}
_SPELLINGS = _BY_VOLCANO | {
    prefix + name: name for name in _BY_VOLCANO.values() for prefix in ("enable", "enabled")
}


@dataclass(frozen=True)
class Entry:
    """A plugin, or an action's configuration."""

    name: str
    line: int
    arguments: Lined
    switches: dict[str, bool]


@dataclass(frozen=True)
class Configuration:
    actions: tuple[str, ...] = ()
    plugins: tuple[Entry, ...] = ()
    """In tier order, each once."""
    action_arguments: tuple[Entry, ...] = ()
    metrics: Entry | None = field(default=None, repr=False)

    def text(self) -> str:
        """This configuration as the text of a file."""
        top: dict[str, object] = {"actions": ", ".join(self.actions)}
        if self.plugins:
            top["tiers"] = [{"plugins": [_written(entry) for entry in self.plugins]}]
        if self.action_arguments:
            top["configurations"] = [_written(entry) for entry in self.action_arguments]
        if self.metrics:
            top["metrics"] = self.metrics.arguments
        return dump(top)

    def without_credentials(self) -> "Configuration":
        metrics = self.metrics
        if metrics:
            metrics = replace(metrics, arguments=without_credentials(metrics.arguments))
        return replace(self, plugins=tuple(map(_with_public_url, self.plugins)), metrics=metrics)


def default_text() -> str:
    return resources.files("scheduler").joinpath("default.conf").read_text()


def configuration_in(file: bytes) -> tuple[str, bool]:
    """A file's configuration text, and whether that was inside a ConfigMap.

    Raises `DocumentError` if the file is not text.
    """
    text = decode_text(file)
    with contextlib.suppress(DocumentError):
        for document in read_documents(text):
            data = document.get("data") if document.get("kind") == "ConfigMap" else None
            if isinstance(data, dict) and isinstance(data.get(CONFIG_KEY), str):
                return data[CONFIG_KEY], True
    return text, False


def parse_configuration(text: str) -> tuple[Configuration, list[Problem]]:
    """As much as can be read, and what is wrong with the rest. Arguments are not looked at."""
    try:
        top, problems = load(text)
    except ConfigurationError as error:
        return Configuration(), [Problem(Effect.REFUSED, error.line, "", error.cause)]
    return _Parser(problems).configuration(top), problems


def _metrics(top: Lined) -> Entry | None:
    """Anything but a mapping counts as one without keys."""
    if not (given := top.get("metrics")):
        return None
    line = top.line_of("metrics")
    return Entry("metrics", line, given if isinstance(given, Lined) else Lined(line), {})


def _with_public_url(entry: Entry) -> Entry:
    if not isinstance(url := entry.arguments.get(URL_PREFIX), str):
        return entry
    arguments = copy.copy(entry.arguments)
    arguments[URL_PREFIX] = public_url(url)
    return replace(entry, arguments=arguments)


def _written(entry: Entry) -> dict[str, object]:
    switches = {f"enable{name}": on for name, on in entry.switches.items()}
    arguments = {"arguments": entry.arguments} if entry.arguments else {}
    return {"name": entry.name, **switches, **arguments}


class _Parser:
    def __init__(self, problems: list[Problem]) -> None:
        self._problems = problems

    def configuration(self, top: Lined) -> Configuration:
        self._only(top, ("actions", "tiers", "configurations", "metrics"))
        actions = self._actions(top)
        plugins = []
        for tier in self._mappings(top, "tiers"):
            self._only(tier, ("plugins",), "tiers")
            plugins += self._entries(tier, "plugins", _SPELLINGS)
        configured = []
        for entry in self._entries(top, "configurations", {}):
            if entry.name in ACTIONS:
                configured.append(entry)
            else:
                self._note(Effect.IGNORED, entry.line, entry.name, _no_action(entry.name))
        return Configuration(actions, self._each_once(plugins), tuple(configured), _metrics(top))

    def _actions(self, top: Lined) -> tuple[str, ...]:
        listed, line = top.get("actions"), top.line_of("actions")
        names = listed.split(",") if isinstance(listed, str) else ()
        actions = tuple(dict.fromkeys(filter(None, map(str.strip, names))))
        if not actions:
            cause = 'actions must be text, such as "enqueue, allocate, backfill"'
            self._note(Effect.REFUSED, line, "actions", cause)
        unknown = [name for name in actions if name not in ACTIONS]
        for name in unknown:
            self._note(Effect.REFUSED, line, name, _no_action(name))
        if actions and not unknown and "allocate" not in actions:
            but = " unless it requests no resources" if "backfill" in actions else ""
            cause = f"without the action allocate, every pod waits{but}"
            self._note(Effect.UNSUPPORTED, line, "allocate", cause)
        return actions

    def _entries(self, parent: Lined, key: str, spellings: dict[str, str]) -> list[Entry]:
        entries = []
        for mapping in self._mappings(parent, key):
            name, line = mapping.get("name"), mapping.line_of("name")
            if not (name and isinstance(name, str)):
                effect = Effect.REFUSED if isinstance(name, list | dict) else Effect.IGNORED
                self._note(effect, line, key, f"each entry of {key} needs a name")
                continue
            self._only(mapping, ("name", "arguments", *spellings), name)
            arguments = mapping.get("arguments") or Lined(mapping.line)
            if not isinstance(arguments, Lined):
                cause = f"{name}: arguments must be a mapping"
                self._note(Effect.REFUSED, mapping.line_of("arguments"), name, cause)
                arguments = Lined(mapping.line)
            entries.append(Entry(name, line, arguments, self._switches(name, mapping, spellings)))
        return entries

    def _switches(self, name: str, mapping: Lined, spellings: dict[str, str]) -> dict[str, bool]:
        switches = {}
        for key, value in mapping.items():
            if key not in spellings or value is None:
                continue
            on = LETTERS.get(value) if isinstance(value, str) else value
            if isinstance(on, bool):
                switches[spellings[key]] = on
            else:
                effect = Effect.REFUSED if key in _BY_VOLCANO else Effect.IGNORED
                cause = f"{name}: {key} must be true or false"
                self._note(effect, mapping.lines[key], f"{name}/{key}", cause)
        return switches

    def _each_once(self, entries: list[Entry]) -> tuple[Entry, ...]:
        """Volcano asks a plugin wherever it is listed, but keeps only its last instance."""
        found: dict[str, Entry] = {}
        for entry in entries:
            if (first := found.get(entry.name)) is None:
                found[entry.name] = entry
                continue
            cause = f"plugin {entry.name} is listed twice; it keeps its first place"
            self._note(Effect.IGNORED, entry.line, entry.name, f"{cause} and its last arguments")
            switches = {
                name: on
                for name, on in first.switches.items()
                if on or entry.switches.get(name) is False
            }
            found[entry.name] = replace(first, arguments=entry.arguments, switches=switches)
        return tuple(found.values())

    def _only(self, mapping: Lined, keys: Iterable[str], owner: str = "") -> None:
        for key in mapping:
            if key not in keys:
                cause = f"{key} is not known here{did_you_mean(key, keys)}"
                name, cause = (f"{owner}/{key}", f"{owner}: {cause}") if owner else (key, cause)
                self._note(Effect.IGNORED, mapping.lines[key], name, cause)

    def _mappings(self, parent: Lined, key: str) -> list[Lined]:
        items: Any = parent.get(key) or []
        items = [item for item in items if item is not None] if isinstance(items, list) else [0]
        if not all(isinstance(item, Lined) for item in items):
            cause = f"{key} must be a list of mappings"
            self._note(Effect.REFUSED, parent.line_of(key), key, cause)
        return [item for item in items if isinstance(item, Lined)]

    def _note(self, effect: Effect, line: int, name: str, cause: str) -> None:
        self._problems.append(Problem(effect, line, name, cause))


def _no_action(name: str) -> str:
    return f"there is no action {name}{did_you_mean(name, ACTIONS)}"
