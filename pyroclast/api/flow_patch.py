"""The spec of a flow step's Job: its template's, with the step's patch merged over it."""

from typing import Any

from pyroclast.api.job import JobSpec
from pyroclast.api.jobflow import Step
from pyroclast.api.meta import parse, to_json

_MERGE_KEYS = ("mountPath", "name")  # several mounts may share a volume's name


def step_spec(template: JobSpec, step: Step) -> JobSpec:
    """Raises `msgspec.ValidationError` if the patch gives a field the wrong type."""
    if step.patch is None:
        return template
    return parse(_merged(to_json(template), step.patch.job_spec), JobSpec)


def _merged(base: Any, patch: Any) -> Any:
    """Objects merge, and null removes a field. Lists of named objects merge; others replace."""
    if isinstance(base, dict) and isinstance(patch, dict):
        both = base | {key: _merged(base.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in both.items() if value is not None}
    if isinstance(base, list) and isinstance(patch, list) and patch:
        for key in _MERGE_KEYS:
            if _keyed_by(key, base) and _keyed_by(key, patch):
                items = {item[key]: item for item in base}
                items |= {item[key]: _merged(items.get(item[key]), item) for item in patch}
                return list(items.values())
    return patch


def _keyed_by(key: str, items: list[Any]) -> bool:
    keys = [item.get(key) if isinstance(item, dict) else None for item in items]
    return all(isinstance(each, str) for each in keys) and len(set(keys)) == len(keys)
