"""What the extender answers. Go matches the names of fields in any case, and so does this."""

import json
from typing import Any, TypeVar

import msgspec

_LONGEST_QUOTE = 120
ABSTAIN = 0
EVICTION_MAY_HELP = 2


class Answer(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    """Any JSON object."""


class Predicate(Answer):
    status: str = ""
    code: int = 0


class Outcome(Answer):
    error_message: str = ""


class Scores(Outcome):
    node_score: dict[str, float] = {}


class Vote(Answer):
    status: int = ABSTAIN


class Victims(Vote):
    victims: list[dict[str, Any] | None] = []

    def uids(self) -> set[str]:
        return {str(_folded(each).get("uid")) for each in self.victims if each}


class Overused(Answer):
    overused: bool = False


class Ready(Answer):
    status: bool = False


A = TypeVar("A", bound=Answer)


def decode(body: bytes, kind: type[A]) -> A:
    """Raises `ValueError`, whose text quotes nothing of the body."""
    try:
        data = msgspec.json.decode(body, type=dict[str, Any] | None)
        return msgspec.convert(_folded(data or {}), kind)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("did not answer with the expected JSON") from None


def quoted(text: str) -> str:
    """The extender's own words, short and on one line, for a reason."""
    return json.dumps(" ".join(text.split())[:_LONGEST_QUOTE], ensure_ascii=False)


def _folded(data: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in data.items() if value is not None}
