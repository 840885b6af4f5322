"""A plugin's or action's arguments, read by type, with errors that give the line."""

import difflib
import math
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from pyroclast.api.duration import DurationError, parse_duration

V = TypeVar("V")


class ConfigurationError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class Lined(dict[str, Any]):
    """A YAML mapping that knows the line of itself and of each key."""

    def __init__(self, line: int = 1) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}

    def error(self, key: str, cause: str) -> ConfigurationError:
        return ConfigurationError(self.lines.get(key, self.line), cause)


def near(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


class Arguments:
    def __init__(self, owner: str, values: Lined, switches: dict[str, bool] | None = None) -> None:
        self.warnings: list[str] = []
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
        if self._values.get(name) is None:
            return default
        try:
            return msgspec.convert(self._values[name], kind, strict=False)
        except msgspec.ValidationError as error:
            raise self.error(name, str(error)) from None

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

    def warn(self, name: str, cause: str) -> None:
        self.warnings.append(str(self.error(name, cause)))

    def error(self, name: str, cause: str) -> ConfigurationError:
        return self._values.error(name, f"{self._owner}: argument {name}: {cause}")

    def refuse_unread(self) -> None:
        for name in self._values:
            if name not in self._known:
                raise self.error(name, f"not known{near(name, self._known)}")
