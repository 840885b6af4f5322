"""From the text of a configuration to its actions and plugins."""

import contextlib
from dataclasses import dataclass
from importlib import resources
from typing import Any

import yaml

from pyroclast.api.documents import DocumentError, read_documents
from scheduler.config.arguments import ConfigurationError, Lined, near

CONFIG_KEY = "volcano-scheduler.conf"
ACTIONS = ("enqueue", "allocate", "backfill", "preempt", "reclaim", "gangpreempt", "gangreclaim")
UNBUILT_ACTIONS = ("shuffle",)
_SWITCHES = """JobOrder JobReady JobPipelined JobEnqueued JobStarving TaskOrder QueueOrder
Preemptable Reclaimable Preemptive Predicate BestNode NodeOrder TargetJob ReservedNodes Victim
Overused Allocatable HyperNodeOrder HyperNodeGradient SubJobReady SubJobPipelined SubJobOrder
Hierarchy ClusterOrder"""
_SPELLINGS = {prefix + name: name for name in _SWITCHES.split() for prefix in ("enable", "enabled")}
_LONGEST = 2**20


@dataclass(frozen=True)
class Entry:
    """A plugin, or an action's configuration."""

    name: str
    line: int
    arguments: Lined
    switches: dict[str, bool]


@dataclass(frozen=True)
class Configuration:
    actions: tuple[str, ...]
    actions_line: int
    plugins: tuple[Entry, ...]
    """In tier order."""
    action_arguments: tuple[Entry, ...]


def default_text() -> str:
    return resources.files("scheduler").joinpath("default.conf").read_text()


def configuration_in(file: bytes) -> tuple[str, bool]:
    """A file's configuration text, and whether that was inside a ConfigMap."""
    text = file.decode("utf-16" if file[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    with contextlib.suppress(DocumentError):
        for document in read_documents(text):
            data = document.get("data") if document.get("kind") == "ConfigMap" else None
            if isinstance(data, dict) and isinstance(data.get(CONFIG_KEY), str):
                return data[CONFIG_KEY], True
    return text, False


def parse_configuration(text: str) -> Configuration:
    top = _load(text)
    _only(top, ("actions", "tiers", "configurations", "metrics"))
    listed = top.get("actions")
    if not isinstance(listed, str):
        raise top.error("actions", 'actions must be text, such as "enqueue, allocate, backfill"')
    actions = tuple(name.strip() for name in listed.split(",") if name.strip())
    for action in actions:
        _check_action(action, top.lines["actions"])
    if "allocate" not in actions:
        raise top.error("actions", "without the action allocate, nothing would ever run")
    plugins = []
    for tier in _mappings(top, "tiers"):
        _only(tier, ("plugins",))
        plugins += [_entry(each, _SPELLINGS) for each in _mappings(tier, "plugins")]
    configured = tuple(_entry(each, {}) for each in _mappings(top, "configurations"))
    for entry in configured:
        _check_action(entry.name, entry.line)
    return Configuration(actions, top.lines["actions"], tuple(plugins), configured)


class _Loader(yaml.SafeLoader):
    def mapping(self, node: yaml.Node) -> Lined:
        result = Lined(node.start_mark.line + 1)
        if not isinstance(node, yaml.MappingNode):
            raise ConfigurationError(result.line, "a mapping was expected")
        own = {id(key) for key, _ in node.value}
        self.flatten_mapping(node)
        seen = set()
        for key_node, value_node in node.value:
            key, line = str(self.construct_object(key_node)), key_node.start_mark.line + 1
            if key in seen:
                raise ConfigurationError(line, f"{key} is given twice")
            if id(key_node) in own:
                seen.add(key)
            result[key], result.lines[key] = self.construct_object(value_node, deep=True), line
        return result


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.mapping)


def _load(text: str) -> Lined:
    if len(text) > _LONGEST:
        raise ConfigurationError(1, "the file is larger than a ConfigMap can be")
    try:
        top = yaml.load(text, _Loader)
    except ConfigurationError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigurationError(line, f"not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise ConfigurationError(1, f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(top, Lined):
        raise ConfigurationError(1, "the file must be a mapping with actions and tiers")
    return top


def _check_action(name: str, line: int) -> None:
    if name not in ACTIONS + UNBUILT_ACTIONS:
        raise ConfigurationError(line, f"there is no action {name}{near(name, ACTIONS)}")


def _only(mapping: Lined, keys: tuple[str, ...]) -> None:
    for key in mapping:
        if key not in keys:
            raise mapping.error(key, f"{key} is not known here{near(key, keys)}")


def _mappings(parent: Lined, key: str) -> list[Lined]:
    items: Any = parent.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, Lined) for item in items):
        raise parent.error(key, f"{key} must be a list of mappings")
    return items


def _entry(mapping: Lined, spellings: dict[str, str]) -> Entry:
    _only(mapping, ("name", "arguments", *spellings))
    name, arguments = mapping.get("name"), mapping.get("arguments") or Lined(mapping.line)
    if not isinstance(name, str):
        raise mapping.error("name", "each entry needs a name")
    if not isinstance(arguments, Lined):
        raise mapping.error("arguments", f"{name}: arguments must be a mapping")
    switches = {}
    for key in mapping.keys() & spellings.keys():
        if not isinstance(mapping[key], bool):
            raise mapping.error(key, f"{name}: {key} must be true or false")
        switches[spellings[key]] = mapping[key]
    return Entry(name, mapping.lines["name"], arguments, switches)
