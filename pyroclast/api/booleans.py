"""Booleans in flags, labels and annotations, which Volcano reads with Go's `strconv.ParseBool`."""

_TRUE = frozenset(("1", "t", "T", "true", "TRUE", "True"))
_FALSE = frozenset(("0", "f", "F", "false", "FALSE", "False"))


def parse_bool(text: str) -> bool | None:
    """None for text that Go would refuse."""
    if text in _TRUE:
        return True
    return False if text in _FALSE else None
