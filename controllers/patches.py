"""Merge patches that name only what changed, and so leave other writers' fields alone."""

from pyroclast.api.meta import Json


def difference(old: Json, new: Json) -> Json:
    """The merge patch that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        before = old.get(name)
        if value != before:
            nested = isinstance(before, dict) and isinstance(value, dict)
            patch[name] = difference(old[name], value) if nested else value
    return patch
