"""The one reader of the YAML and JSON that users write.

Values are built from the parser's events rather than by `yaml.safe_load`, which lets a repeated
key win silently, turns dates and `12:30` into values that Kubernetes would keep as text, and
bounds neither nesting nor what aliases expand to. The result is plain JSON data in which no part
is shared, so a caller may change one copy of an anchor without changing the others.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from pyroclast.api.meta import Json

_MAX_DEPTH = 100
_ALIAS_VALUES = 200_000
_ALIAS_TEXT = 32 * 2**20
_PARSER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {"": None, "~": None} | {
    spell(word): value
    for value, words in ((None, "null"), (True, "true yes on"), (False, "false no off"))
    for word in words.split()
    for spell in (str.lower, str.title, str.upper)
}
_TAGGED_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,24}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,24}|0b[01]{1,64})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_SLIPS = {
    r" *\t": "indent with spaces, not tabs",
    r"[^#]*:\u00a0": "put a plain space after the colon, not a no-break space",
    r"```": "remove the Markdown fence",
    r"\s*//": "a comment starts with #, not //",
}
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class DocumentError(ValueError):
    """Text that cannot be read as documents. The message says where, and is fit to show a user."""


def read_documents(source: str | bytes) -> list[Json]:
    """The mappings in `source`, in order. Empty documents are left out and Lists are unpacked."""
    return [
        document
        for number, value in enumerate(_values(_text(source)), 1)
        for document in _unpack(value, f"document {number}")
    ]


def read_settings(source: str | bytes) -> Json:
    """The one mapping in a file that Go programs read too. As there, a repeated key's last wins."""
    found = [each for each in _yaml_values(_text(source), repeats=True) if each is not None]
    if len(found) > 1 or not all(isinstance(each, dict) for each in found):
        raise DocumentError("expected one document of `key: value` pairs")
    return found[0] if found else {}


def slip_near(text: str, line: int) -> tuple[int, str] | None:
    """A common typing mistake, with its line. A parser often stumbles a line or two after it."""
    for number, source in list(enumerate(text.split("\n"), 1))[max(0, line - 3) : line]:
        for slip, advice in _SLIPS.items():
            if re.match(slip, source):
                return number, advice
    return None


def _text(source: str | bytes) -> str:
    text = decode_text(source) if isinstance(source, bytes) else source
    if found := _SURROGATE.search(text):
        raise DocumentError(f"line {_line_at(text, found.start())}: this is not valid Unicode")
    # Joining files leaves byte order marks at the starts of lines; old editors end with Ctrl-Z.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")


def decode_text(data: bytes) -> str:
    """From UTF-8, UTF-16 or UTF-32. Raises `DocumentError`."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DocumentError(f"line {line}: this is not UTF-8 text; save it as UTF-8") from None


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _values(text: str) -> list[Any]:
    if not _LOOKS_LIKE_JSON.match(text):
        return _yaml_values(text)
    try:
        return list(_json_values(text))
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        try:
            return _yaml_values(text)  # JSON with comments, or with `---` between the documents
        except DocumentError:
            raise DocumentError(f"line {error.lineno}: invalid JSON: {error.msg}") from None


def _unpack(value: Any, where: str) -> Iterator[Json]:
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _unpack(item, f"{where}, item {number}")
    elif isinstance(value, dict):
        if str(value.get("kind")).endswith("List") and "items" in value:
            yield from _unpack(value["items"], where)
        elif value:
            yield value
    elif value is not None:
        raise DocumentError(f"{where}: expected `key: value` pairs, found {str(value)[:40]!r}")


def _too_deep() -> DocumentError:
    return DocumentError(f"values are nested more than {_MAX_DEPTH} deep")


def _json_values(text: str) -> Iterator[Any]:
    """One value, or several in a row as `jq` prints them."""
    decoder = json.JSONDecoder(object_pairs_hook=_json_mapping, parse_int=_json_integer)
    end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        _check_json(value, 0)
        yield value


def _json_integer(text: str) -> int:
    if len(text) > 32:
        raise DocumentError(f"the number {text[:32]}... is too large")
    return int(text)


def _json_mapping(pairs: list[tuple[str, Any]]) -> Json:
    mapping: Json = {}
    for key, value in pairs:
        if key in mapping:
            raise DocumentError(f"the key {key[:60]!r} appears twice in one object")
        mapping[key] = value
    return mapping


def _check_json(value: Any, depth: int) -> None:
    """Refuse what Python's decoder lets through but cannot be sent on."""
    if depth > _MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_json(part, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise DocumentError(f"{value} is not a number that JSON can hold")
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise DocumentError(f"{value[:40]!r} is not valid Unicode")


def _yaml_values(text: str, *, repeats: bool = False) -> list[Any]:
    try:
        return list(_Builder(text, repeats=repeats).documents())
    except yaml.MarkedYAMLError as error:
        raise DocumentError(_syntax_message(error, text)) from None
    except yaml.reader.ReaderError as error:
        line = _line_at(text, text.find(chr(error.character)))
        raise DocumentError(
            f"line {line}: the control character U+{error.character:04X} is not allowed"
        ) from None


def _syntax_message(error: yaml.MarkedYAMLError, text: str) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    if slip := slip_near(text, line + 1):
        return f"line {slip[0]}: {slip[1]}"
    message = f"line {line + 1}: invalid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != line:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return message


def _error(event: Any, message: str) -> DocumentError:
    return DocumentError(f"line {event.start_mark.line + 1}: {message}")


def _plain(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if _OCTAL.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""), 0)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text


def _scalar(event: Any) -> Any:
    if event.tag is None:
        return event.value if event.style else _plain(event.value)
    tag = event.tag.removeprefix(_TAG)
    if tag in ("!", "str", "timestamp"):
        return event.value
    if type(value := _plain(event.value)) not in _TAGGED_TYPES.get(tag, ()):
        raise _error(event, f"cannot read a value tagged {event.tag.replace(_TAG, '!!')[:60]!r}")
    return value


class _Builder:
    """Turns one text's events into values, within one allowance for all its aliases."""

    def __init__(self, text: str, *, repeats: bool) -> None:
        self._repeats = repeats
        self._events: Iterator[Any] = yaml.parse(text, _PARSER)
        self._anchors: dict[str, Any] = {}
        self._values_left = _ALIAS_VALUES + 2 * len(text)
        self._text_left = _ALIAS_TEXT

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._value(next(self._events), 0)

    def _value(self, event: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise _error(event, str(_too_deep()))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error(event, f"*{event.anchor!s:.60} names no anchor that ends before it")
            return self._copy(self._anchors[event.anchor], event, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif event.tag not in (None, "!", _TAG + "map", _TAG + "seq"):
            raise _error(event, f"cannot read a value tagged {event.tag.replace(_TAG, '!!')!r}")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> Json:
        own: Json = {}
        merged: Json = {}
        for event in self._children():
            key = self._key(event, depth)
            value = self._value(next(self._events), depth + 1)
            if key == "<<" and not getattr(event, "style", None):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _error(event, "`<<` merges only mappings")
                    merged = source | merged
            elif key in own and not self._repeats:
                raise _error(event, f"the key {key[:60]!r} appears twice; is a `---` missing?")
            else:
                own[key] = value
        return merged | own

    def _key(self, event: Any, depth: int) -> str:
        """A key is the text that was typed, so `on` and `8080` stay as they are."""
        value = self._value(event, depth + 1)
        if isinstance(value, dict | list):
            raise _error(event, "a key must be text; is a {{ placeholder }} left unfilled?")
        key = event.value if isinstance(event, yaml.ScalarEvent) else str(value)
        if key.startswith("\u00a0"):
            raise _error(event, "indent with plain spaces, not no-break spaces")
        return str(key)

    def _copy(self, value: Any, alias: Any, depth: int) -> Any:
        self._values_left -= 1
        self._text_left -= len(value) if isinstance(value, str) else 0
        if self._values_left < 0 or self._text_left < 0 or depth > _MAX_DEPTH:
            raise _error(alias, "aliases expand to too much data")
        if isinstance(value, list):
            return [self._copy(item, alias, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                self._copy(key, alias, depth): self._copy(item, alias, depth + 1)
                for key, item in value.items()
            }
        return value
