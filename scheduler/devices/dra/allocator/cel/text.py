"""What can be told from a selector's text, without running it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

OR_EMPTY = "OrEmpty"
"""The suffix of a copy of `attributes` or `capacity` in which unknown domains are empty maps."""

_MOST_ATTRIBUTES = 32
_LONGEST_RANGE = 1_000_000
_TOKEN = re.compile(
    r"""//[^\n]*
    |[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")
    |[bB]?(?:'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"
        |'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")
    |\w+|\s+|.""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_STRING = re.compile(r"'[\w./-]*'|\"[\w./-]*\"")
_MAPS = ("attributes", "capacity")
_LOOP = re.compile(r"all|exists(_one|One)?|map|filter|sortBy|transform\w+")


class Field(NamedTuple):
    map: str
    """`attributes` or `capacity`."""
    domain: str
    name: str


@dataclass
class _Bracket:
    rounds: int
    """At most how often the text inside it is evaluated."""
    is_list: bool
    items: int = 1


class Text:
    def __init__(self, expression: str) -> None:
        self._all: list[str] = _TOKEN.findall(expression)
        self._places = [
            at for at, token in enumerate(self._all) if not (token.isspace() or token[:2] == "//")
        ]
        self._tokens = [self._all[at] for at in self._places]

    def strings(self) -> set[str]:
        """The string literals that could be a domain."""
        return {token[1:-1] for token in self._tokens if _PLAIN_STRING.fullmatch(token)}

    def with_empty_domains(self) -> str:
        """Indexing an unknown domain must give an empty map, while `in` must not find it."""
        tokens = list(self._all)
        for at, token in enumerate(self._tokens):
            if token in _MAPS and self._at(at - 1) == "." and self._at(at + 1) == "[":
                tokens[self._places[at]] += OR_EMPTY
        return "".join(tokens)

    def fields(self) -> tuple[Field, ...] | None:
        """The attributes and capacities that it reads, or None if it may read any of them."""
        found = set()
        for at, token in enumerate(self._tokens):
            if token != "device" or self._at(at + 2) in ("driver", "allowMultipleAllocations"):
                continue
            if (field := self._field(at)) is None:
                return None
            found.add(field)
        return tuple(sorted(found))

    def rounds(self) -> int:
        """At most how often its innermost loop runs for one device."""
        brackets, closed = [_Bracket(1, is_list=False)], None
        most, longest = 1, _MOST_ATTRIBUTES
        for at, token in enumerate(self._tokens):
            before, rounds = self._at(at - 1), brackets[-1].rounds
            if token == "(" and before == "range":
                size = self._at(at + 1)
                plain = size.isdecimal() and len(size) < 8 and self._at(at + 2) == ")"
                longest = max(longest, int(size) if plain else _LONGEST_RANGE)
                most = max(most, rounds * longest)
            elif token == "(" and _LOOP.fullmatch(before) and self._at(at - 2) == ".":
                over_list = closed and closed.is_list and self._at(at - 3) == "]"
                rounds *= closed.items if closed and over_list else longest
                most = max(most, rounds)
            if token in ("(", "[", "{"):
                indexes = before in (")", "]") or (before.isidentifier() and before != "in")
                brackets.append(_Bracket(rounds, is_list=token != "(" and not indexes))
            elif token in (")", "]", "}") and len(brackets) > 1:
                closed = brackets.pop()
                longest = max(longest, closed.items)
            elif token == ",":
                brackets[-1].items += 1
        return most

    def _field(self, at: int) -> Field | None:
        """Reads `device.attributes["domain"].name`, or the same with `.?name` or `["name"]`."""
        _, dot, which, opening, domain, closing, *rest = (self._at(at + n) for n in range(10))
        if (dot, opening, closing) != (".", "[", "]") or which not in _MAPS:
            return None
        if not _PLAIN_STRING.fullmatch(domain):
            return None
        match [token for token in rest if token != "?"]:
            case [".", name, after, *_] if name.isidentifier() and after != "(":
                return Field(which, domain[1:-1], name)
            case ["[", name, "]", *_] if _PLAIN_STRING.fullmatch(name):
                return Field(which, domain[1:-1], name[1:-1])
        return None

    def _at(self, at: int) -> str:
        return self._tokens[at] if 0 <= at < len(self._tokens) else ""
