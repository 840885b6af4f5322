"""Users' text, made safe to show in a terminal."""

import json
import re

_BEYOND_ASCII = re.compile(r"[^\n -~]")


def printable(text: object) -> str:
    """One line in which nothing can steer a terminal: control characters are spelt out."""
    if (line := str(text)).isprintable():
        return line
    return "".join(
        each if each.isprintable() else each.encode("unicode_escape").decode() for each in line
    )


def printable_json(encoded: bytes) -> bytes:
    """The same JSON value. Encoders escape only the control characters below the space."""

    def spelt(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]

    return _BEYOND_ASCII.sub(spelt, encoded.decode()).encode()
