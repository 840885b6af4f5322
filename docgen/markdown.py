"""The pieces of Markdown that the pages are made of."""

import re
import textwrap
from collections.abc import Iterable, Sequence

import yaml

_WIDTH = 120


class DescriptionError(Exception):
    """Something that the reference lists has no description, or a description has no subject."""


def described(subject: str, text: str | None) -> str:
    """The description on one line. Raises `DescriptionError` if there is none."""
    if not text or not text.strip():
        raise DescriptionError(f"{subject} has no description")
    return " ".join(text.split())


def paragraph(text: str, first: str = "") -> str:
    """`first` starts the first line, as a bullet does. The other lines are indented to match."""
    # A line that began with a lone - or * would be read as a bullet, so no line breaks there.
    glued = re.sub(r" (?=([-*+]|\d+\.) )", "\0", " ".join(text.split()))
    return textwrap.fill(
        glued,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = ("| " + " | ".join(row) + " |" for row in (header, *rows))
    return "\n".join([first, "|" + "---|" * len(header), *rest])


def code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def value(default: object) -> str:
    """A default as it is written in YAML, or nothing if it is empty."""
    if default in (None, "", [], {}):
        return ""
    listed = yaml.safe_dump([default], default_flow_style=True, sort_keys=False, width=1000)
    return f"`{listed.strip()[1:-1]}`"
