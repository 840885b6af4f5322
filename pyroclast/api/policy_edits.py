"""Changing one setting of a queue's policy, in the text of its annotation."""

from enum import Enum, auto

from pyroclast.api import gpu_models, policy
from pyroclast.api.name_lists import read_names, write_names
from pyroclast.spelling import did_you_mean

_NO_LIMIT = "none"


class Edit(Enum):
    REPLACE = auto()
    UNSET = auto()
    MERGE = auto()
    """Sets the limits that the text names, and keeps the others."""
    ADD = auto()
    REMOVE = auto()


def edited(key: str, stored: str | None, edit: Edit, text: str) -> str | None:
    """The annotation's new value, or None to remove it. Raises `ValueError` for a bad `text`."""
    if edit is Edit.UNSET or (edit is Edit.REPLACE and text.strip().lower() == _NO_LIMIT):
        return None
    if not text.strip(", "):
        raise ValueError("needs a value")
    if edit is Edit.MERGE:
        value = _merged(stored or "", text)
    elif edit is Edit.REPLACE:
        value = text.strip()
    else:
        value = _listed(stored or "", text, add=edit is Edit.ADD)
    for _, why in policy.read_policy({} if value is None else {key: value})[1]:
        raise ValueError(why)
    return value


def _merged(stored: str, text: str) -> str | None:
    limits = {gpu_models.words(name): (name, value) for name, value in policy.pairs(stored)}
    for name, value in policy.pairs(text):
        if value.lower() != _NO_LIMIT:
            limits[gpu_models.words(name)] = name, value
        elif not limits.pop(gpu_models.words(name), None):
            near = did_you_mean(name, (known for known, _ in limits.values()))
            raise ValueError(f"there is no limit on {name[:70]!r} to remove{near}")
    return ",".join(map("=".join, limits.values())) or None


def _listed(stored: str, text: str, *, add: bool) -> str:
    listed, given = read_names(stored), read_names(text)
    if add:
        return write_names(dict.fromkeys((*listed, *given)))
    for name in given:
        if name not in listed:
            raise ValueError(f"{name[:80]!r} is not on the list{did_you_mean(name, listed, repr)}")
    return write_names(name for name in listed if name not in given)
