"""Which fields of a stored Job may change."""

from collections.abc import Iterator
from typing import Any

from admission.problems import Problem, Problems
from pyroclast.api.job import JobSpec
from pyroclast.api.meta import Json, to_json
from pyroclast.api.quantity import QuantityError, parse_quantity

_FROZEN = (
    "cannot change once the Job exists; only minAvailable, priorityClassName, "
    "and a task's replicas and minAvailable can"
)
# A typed client writes a template back in its own spelling: without these when they are false or
# zero, with empty structs added, and with quantities in canonical form.
_ZERO_IS_ABSENT = frozenset(
    {"hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty", "hostPort"}
    | {"initialDelaySeconds"}
)
_QUANTITIES = frozenset({"requests", "limits", "overhead", "sizeLimit"})


def frozen_problems(old: JobSpec, new: JobSpec) -> Problems:
    """Both specs have their defaults filled in, so leaving a default out changes nothing."""
    if len(old.tasks) != len(new.tasks):
        yield Problem("tasks", "cannot be added or removed once the Job exists")
        return
    for path in _differences("", _frozen_part(old), _frozen_part(new)):
        yield Problem(path.removeprefix("."), _FROZEN)


def _frozen_part(spec: JobSpec) -> Any:
    data: Json = to_json(spec)
    data |= {"minAvailable": None, "priorityClassName": None}
    data["plugins"] = {name: repr(arguments) for name, arguments in spec.plugins.items()}
    for task in data.get("tasks", []):
        task |= {"replicas": None, "minAvailable": None}
    for volume in data.get("volumes", []):
        if "volumeClaim" in volume:
            volume["volumeClaimName"] = None
    return _meaning(data, quantities=False)


def _meaning(value: Any, *, quantities: bool) -> Any:
    if isinstance(value, list):
        return [_meaning(item, quantities=quantities) for item in value]
    if isinstance(value, dict):
        parts = {
            key: _meaning(part, quantities=quantities or key in _QUANTITIES)
            for key, part in value.items()
            if part or key not in _ZERO_IS_ABSENT
        }
        return {key: part for key, part in parts.items() if part not in (None, "", [], {})}
    try:
        return parse_quantity(value) if quantities else value
    except QuantityError:
        return value


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(f"{path}.{key}", old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{path}[{index}]", before, after)
    elif old != new:
        yield path
