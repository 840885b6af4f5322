"""Long lists are searched and cut here, so that a browser never holds more than a page."""

from collections.abc import Sequence
from typing import Any

from pyroclast.api.meta import Json


def page_of(items: Sequence[Any], number: int, size: int = 50) -> Json:
    """Pages count from 1. A list that has shrunk gives its last page."""
    pages = max(1, -(-len(items) // size))
    number = min(max(number, 1), pages)
    shown = items[(number - 1) * size : number * size]
    return {"items": shown, "total": len(items), "page": number, "pages": pages}


def matches(words: Sequence[str], *texts: str) -> bool:
    """Whether each of the lower-case words is somewhere in the texts."""
    joined = " ".join(texts).lower()
    return all(word in joined for word in words)
