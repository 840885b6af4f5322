"""YAML, read as leniently as Volcano's Go library reads it, and with the line of every key."""

import contextlib
import re
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor

from pyroclast.api.documents import slip_near
from scheduler.config.problems import ConfigurationError, Effect, Problem

_LONGEST = 2**20
_MORE_DOCUMENTS = "---"
_TAG = "tag:yaml.org,2002:"
_SCALARS = {_TAG + name for name in ("null", "bool", "int", "float")}
# Go's parser is a port of libyaml. PyYAML's own is stricter, for one about tabs.
_PARSER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class Lined(dict[str, Any]):
    """A YAML mapping that knows the line of itself and of each key."""

    def __init__(self, line: int = 1) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}

    def line_of(self, key: str) -> int:
        return self.lines.get(key, self.line)


def load(text: str) -> tuple[Lined, list[Problem]]:
    """The first document of `text`, and what was passed over. Raises `ConfigurationError`."""
    if len(text) > _LONGEST:
        raise ConfigurationError(1, "the file is larger than a ConfigMap can be")
    # Volcano trims the text, and so accepts a file whose first line alone is indented.
    blank_lines = "\n" * text.count("\n", 0, len(text) - len(text.lstrip()))
    try:
        return _load(blank_lines + text.strip())
    except ConfigurationError:
        with contextlib.suppress(ConfigurationError):
            top, problems = _load(text)  # every line may be indented
            if all(problem.name != _MORE_DOCUMENTS for problem in problems):
                return top, problems
        raise


def dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False)


def _load(text: str) -> tuple[Lined, list[Problem]]:
    try:
        loader = _Loader(text)
        top = loader.first_document()
    except ConfigurationError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        line = min(line, text.rstrip().count("\n") + 1)  # libyaml counts one line more
        # A password that begins with `*` is read as an alias, which the message would quote.
        problem = re.sub(r"(?<=undefined alias) .*", "", str(error.problem))
        line, problem = slip_near(text, line) or (line, problem)
        raise ConfigurationError(line, f"not valid YAML: {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigurationError(1, f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(top, Lined):
        raise ConfigurationError(1, "the file must be a mapping with actions and tiers")
    return top, loader.problems


class _Loader(Composer, SafeConstructor, yaml.resolver.Resolver):
    """Only events come from libyaml: its composer overflows the C stack on deep nesting."""

    def __init__(self, text: str) -> None:
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        parser: Any = _PARSER(text)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event = parser.get_event
        self.problems: list[Problem] = []

    def first_document(self) -> object:
        node = self.get_node() if self.check_node() else None
        try:
            more = node and self.check_node() and (rest := self.get_node()) and rest.value
        except yaml.YAMLError:
            more = True
        if node and more:
            cause = "what follows the file's first YAML document"
            self._ignore(node.end_mark.line + 1, _MORE_DOCUMENTS, f"{cause} is not read")
        if isinstance(node, yaml.MappingNode):
            _keep_metrics_as_written(node)
        return node and self.construct_document(node)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if not self.check_event(yaml.AliasEvent):
            self.anchors.pop(self.peek_event().anchor, None)  # an anchor's name may be used again
        return super().compose_node(parent, index)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """A date, a tag of the author's own and a number that Go cannot hold are all text."""
        if isinstance(node, yaml.MappingNode):
            node.tag = f"{_TAG}map"
        elif isinstance(node, yaml.SequenceNode):
            node.tag = f"{_TAG}seq"
        else:
            with contextlib.suppress(ValueError, LookupError, OverflowError):
                value = super().construct_object(node) if node.tag in _SCALARS else node.value
                if not isinstance(value, int) or abs(value) < 2**64:
                    return value
            return node.value
        return super().construct_object(node, deep=True)

    def mapping(self, node: yaml.MappingNode) -> Lined:
        result = Lined(node.start_mark.line + 1)
        own = {id(key) for key, _ in node.value}
        self.flatten_mapping(node)
        seen = set()
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise ConfigurationError(line, "a key must be text")
            value = self.construct_object(value_node)
            if key in seen:
                value = self._repeated(result, key, value)
            if id(key_node) in own:
                seen.add(key)
            result[key], result.lines[key] = value, line
        return result

    def _repeated(self, mapping: Lined, key: str, value: object) -> object:
        """The later value wins, except that Go merges two mappings of arguments."""
        earlier, outcome = mapping[key], "the later one counts"
        if key == "arguments" and isinstance(earlier, Lined) and isinstance(value, Lined):
            merged, outcome = Lined(earlier.line), "the two are merged"
            merged.update(earlier | value)
            merged.lines = earlier.lines | value.lines
            value = merged
        self._ignore(mapping.lines[key], key, f"{key} is given twice; {outcome}")
        return value

    def _ignore(self, line: int, name: str, cause: str) -> None:
        self.problems.append(Problem(Effect.IGNORED, line, name, cause))


def _keep_metrics_as_written(top: yaml.MappingNode) -> None:
    """Volcano reads that map's values as text, so a password such as `0123` is not a number."""
    for key, metrics in top.value:
        if key.value == "metrics" and isinstance(metrics, yaml.MappingNode):
            for _, value in metrics.value:
                if value.tag != f"{_TAG}null":
                    value.tag = f"{_TAG}str"


class _Dumper(yaml.SafeDumper):
    """Writes `Lined` mappings too."""


_Loader.add_constructor(f"{_TAG}map", _Loader.mapping)  # type: ignore[type-var]
_Dumper.add_representer(Lined, _Dumper.represent_dict)
