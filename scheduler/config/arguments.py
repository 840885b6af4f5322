"""A plugin's or action's arguments, read by type, with errors that give the line."""

import math
from collections.abc import Iterator
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.spelling import did_you_mean
from scheduler.config.loading import Lined
from scheduler.config.problems import ConfigurationError, Effect, Problem

__all__ = ["ArgumentError", "Arguments", "ConfigurationError", "Lined"]

V = TypeVar("V")

LETTERS = dict.fromkeys("yYtT", True) | dict.fromkeys("nNfF", False)
"""Letters that Go reads as booleans, though PyYAML and msgspec do not."""

_Path = tuple[str | int, ...]


class ArgumentError(ConfigurationError):
    """`path` leads from the arguments to the very value that is wrong."""

    def __init__(self, line: int, cause: str, path: _Path) -> None:
        super().__init__(line, cause)
        self.path = path


class Arguments:
    """A reader raises `ArgumentError`. The scheduler then reads them again without that value."""

    def __init__(self, owner: str, values: Lined, switches: dict[str, bool] | None = None) -> None:
        self.problems: list[Problem] = []
        self._owner = owner
        self._values = values
        self._switches = switches or {}
        self._known: set[str] = set()

    def switch(self, name: str, default: bool = True) -> bool:
        """One of the plugin's switches, named without its `enable` prefix."""
        return self._switches.get(name, default)

    def read(self, name: str, kind: type[V], default: V) -> V:
        """An argument of any type that msgspec can check. Numbers and booleans may be quoted."""
        self._known.add(name)
        if (value := self._values.get(name)) is None:
            return default
        try:
            return _convert(value, kind)
        except msgspec.ValidationError as error:
            inside, cause = _innermost(value, kind, str(error))
            raise self.error(name, cause, *inside) from None

    def flag(self, name: str, default: bool) -> bool:
        return self.read(name, bool, default)

    def text(self, name: str, default: str = "") -> str:
        return self.read(name, str, default)

    def number(self, name: str, default: float, least: float = 0) -> float:
        value = self.read(name, float, default)
        if not (math.isfinite(value) and least <= value <= 1e6):
            raise self.error(name, f"must be between {least:g} and a million")
        return value

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        """One of `choices`; the first if absent or empty."""
        value = self.text(name) or choices[0]
        if value not in choices:
            raise self.error(name, f"must be one of {', '.join(choices)}")
        return value

    def duration(self, name: str, default: float) -> float:
        text = self.text(name)
        try:
            seconds = parse_duration(text) if text else default
        except DurationError as error:
            raise self.error(name, str(error)) from None
        if text and seconds <= 0:
            raise self.error(name, "must be longer than zero")
        return seconds

    def names(self) -> list[str]:
        return list(self._values)

    def ignore(self, *names: str) -> None:
        """Accept arguments that tune Volcano's own machinery and have nothing to tune here."""
        self._known.update(names)

    def warn(self, name: str, cause: str, effect: Effect = Effect.HARMLESS) -> None:
        error = self.error(name, cause)
        self.problems.append(Problem(effect, error.line, f"{self._owner}/{name}", error.cause))

    def error(self, name: str, cause: str, *inside: str | int) -> ArgumentError:
        """`inside` holds the keys and indexes that lead to a part of the argument."""
        line, value = self._values.line_of(name), self._values.get(name)
        for key in inside:
            line = value.line_of(str(key)) if isinstance(value, Lined) else line
            value = value[key] if value else None
        where = name + "".join(f"[{key}]" for key in inside)
        return ArgumentError(line, f"{self._owner}: argument {where}: {cause}", (name, *inside))

    def unread(self) -> list[ArgumentError]:
        return [
            self.error(name, f"not known{did_you_mean(name, self._known)}")
            for name in self._values
            if name not in self._known
        ]


def _convert(value: object, kind: type[V]) -> V:
    return msgspec.convert(_respelt(value, kind), kind, strict=False)


def _respelt(value: Any, kind: Any) -> Any:
    """Volcano matches the fields of a nested argument in any case."""
    if kind is bool and isinstance(value, str):
        return LETTERS.get(value, value)
    parts = list(_parts(value, kind))
    if not parts:
        return value
    if isinstance(value, list):
        return [_respelt(value[key], inner) for key, _, inner in parts]
    return {name: _respelt(value[key], inner) for key, name, inner in parts}


def _innermost(value: Any, kind: Any, cause: str) -> tuple[_Path, str]:
    """The smallest part of a bad value that is to blame, so that the rest can still be used."""
    parts = list(_parts(value, kind))
    # A list's last bad item goes first, so that the others keep their indexes.
    for key, _, inner in reversed(parts) if isinstance(value, list) else parts:
        if inner is None:
            if kind.__struct_config__.forbid_unknown_fields:
                return (key,), f"unknown field `{key}`{did_you_mean(str(key), _fields(kind))}"
            continue
        try:
            _convert(value[key], inner)
        except msgspec.ValidationError as error:
            path, cause = _innermost(value[key], inner, str(error))
            return (key, *path), cause
    return (), cause


def _parts(value: Any, kind: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each key in `value`, its proper spelling, and the type that it takes; None if unknown."""
    origin, inner = get_origin(kind), get_args(kind)[-1:]
    if isinstance(value, list) and origin is list and inner:
        yield from ((index, index, inner[0]) for index in range(len(value)))
    elif isinstance(value, dict) and origin is dict and inner:
        yield from ((key, key, inner[0]) for key in value)
    elif isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = _fields(kind)
        spellings = {name.lower(): name for name in fields}
        for key in map(str, value):
            name = key if key in fields else spellings.get(key.lower(), key)
            yield key, name, fields.get(name)


def _fields(kind: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
