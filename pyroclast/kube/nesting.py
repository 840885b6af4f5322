"""Reading responses that hold nulls, or nest more deeply than Python can follow.

Go writes null for some empty lists, such as the names of a node's untagged image. The API server
stores 10,000 levels in a field that has no schema. One such object must not make a whole list or
watch unreadable.
"""

import itertools
import re
from typing import Any, TypeVar

import msgspec

from pyroclast.api.limits import MAX_NESTING
from pyroclast.api.meta import without_nulls

V = TypeVar("V")

CUT = b"1e999999"
"""Stands for what was cut. A decoder can skip it but not read it, so it is never taken as data."""
TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]')
_DEEPEST = 2 * MAX_NESTING


def decode(body: bytes | msgspec.Raw, kind: type[V]) -> V:
    try:
        return _decode(body, kind)
    except RecursionError:
        pass
    try:
        return _decode(pruned(bytes(body)), kind)
    except msgspec.ValidationError:
        raise msgspec.ValidationError(TOO_DEEP) from None


def _decode(body: bytes | msgspec.Raw, kind: type[V]) -> V:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        if "got `null`" not in str(error):
            raise
    plain = without_nulls(msgspec.json.decode(body))
    return msgspec.json.decode(msgspec.json.encode(plain), type=kind)


def pruned(body: bytes) -> bytes:
    """The same JSON, with `CUT` in place of each object or list that lies far too deep."""
    kept, depth, start = [], 0, 0
    for token in _TOKEN.finditer(body):
        first = body[token.start()]
        if first in b"[{":
            depth += 1
            if depth == _DEEPEST:
                kept += [body[start : token.start()], CUT]
        elif first in b"]}":
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, body[start:]])


def too_deep(value: Any) -> bool:
    """Whether decoded JSON is past the stated limit."""
    level = [value]
    for _ in range(MAX_NESTING):
        parts = (each.values() if isinstance(each, dict) else each or () for each in level)
        level = [p for p in itertools.chain.from_iterable(parts) if isinstance(p, dict | list)]
        if not level:
            return False
    return True
