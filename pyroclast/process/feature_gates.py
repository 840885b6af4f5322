"""The values of `--feature-gates`, as Volcano reads them."""

import itertools
from collections.abc import Iterable, Mapping

from pyroclast.api import queue_gate
from pyroclast.api.booleans import parse_bool

FLAG = "--feature-gates"


def parse(values: Iterable[str]) -> dict[str, bool]:
    """Any name is taken, since Volcano takes all of Kubernetes' too. Raises `ValueError`."""
    gates = {}
    for setting in filter(str.strip, ",".join(values).split(",")):
        name, _, text = (part.strip() for part in setting.partition("="))
        value = parse_bool(text)
        if not name or value is None:
            raise ValueError(f"{setting.strip()!r} must be Name=true or Name=false")
        gates[name] = value
    return gates


def given_in(words: list[str]) -> list[str]:
    """The flag's values in a command line."""
    parts = [part for word in words for part in _split(word)]
    return [value for flag, value in itertools.pairwise(parts) if flag == FLAG]


def _split(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def has_queue_gate(gates: Mapping[str, bool]) -> bool:
    return gates.get(queue_gate.FEATURE, gates.get("AllAlpha", False))
