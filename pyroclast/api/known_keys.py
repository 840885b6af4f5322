"""Finds labels and annotations under `pyroclast.io/` that would do nothing."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pyroclast.api import agent, arrays, cordons, evictions, names, policy, submitter
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.failed_on import FAILED_ON
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.node_failures import FAILURES
from pyroclast.api.queue import ALLOWED_NAMESPACES, MAX_RUNNING_JOBS
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES
from pyroclast.spelling import did_you_mean

PREFIX = "pyroclast.io/"
_OF_QUEUES = (MAX_RUNNING_JOBS, ALLOWED_NAMESPACES, *policy.KEYS)
_OF_JOBS = (arrays.ARRAY, names.START_ERROR_TIMEOUT)
_OF_WORK = (names.MOVABLE, names.RUNNING_ESTIMATE, names.ELASTIC, *_OF_JOBS)
_OF_NODES = (MAINTENANCE, cordons.CORDONED_GPUS)
_WRITTEN_ON_NODES = (
    *(cordons.QUARANTINED, cordons.QUARANTINED_GPUS, FAILURES),
    *(agent.FEATURES, agent.APPLIED_CONFIG),
)
_NO_LABEL = "does nothing as a label; make it an annotation"
_NOT_SETTINGS = (
    names.GANG_ATTEMPT,
    *(submitter.USER, submitter.GROUPS, names.TEMPLATE_HASH, names.RELEASED, evictions.NOTES),
    *(FIRST_STAGE, LATER_STAGES, names.SUBMIT_AFTER, names.FLOW_OUTCOME, FAILED_ON),
    *(arrays.NAME, arrays.INDEX, arrays.RETRY, arrays.HANDS_OVER),
)
"""Our own processes write these, or only the simulator reads them."""
_LIKE_OURS = re.compile(r"([a-z.]*\.)?(pyroc?[a-z]{3,6}\.[a-z]+|volcano\.sh)/")


class Stray(NamedTuple):
    field: str
    """As `metadata.annotations[pyroclast.io/x]`."""
    why: str


def stray_queue_keys(meta: ObjectMeta) -> Iterator[Stray]:
    for key in meta.annotations:
        if key not in _OF_QUEUES and (why := _why(key, _OF_QUEUES, _OF_WORK, "a Job")):
            yield Stray(f"metadata.annotations[{key}]", why)
    for key in meta.labels:
        if why := _why(key, _OF_QUEUES, _OF_WORK, "a Job"):
            yield Stray(f"metadata.labels[{key}]", why)


def stray_work_keys(meta: ObjectMeta) -> Iterator[Stray]:
    """For a PodGroup or the owner of plain pods."""
    yield from stray_job_keys(meta)
    yield from _only_for_jobs(meta)


def stray_job_keys(meta: ObjectMeta) -> Iterator[Stray]:
    yield from _strays(meta)
    for key in (names.RUNNING_ESTIMATE, names.START_ERROR_TIMEOUT):
        try:
            parse_duration(meta.annotations.get(key) or "0")
        except DurationError as error:
            yield Stray(f"metadata.annotations[{key}]", f"is ignored: {error}")


def stray_pod_keys(meta: ObjectMeta) -> Iterator[Stray]:
    """For a pod or its template."""
    yield from _strays(meta)
    for key in (names.RUNNING_ESTIMATE, names.ELASTIC):
        if key in meta.annotations:
            why = "does nothing on a pod; it is a setting of its Job, PodGroup or other owner"
            yield Stray(f"metadata.annotations[{key}]", why)
    yield from _only_for_jobs(meta)


def _only_for_jobs(meta: ObjectMeta) -> Iterator[Stray]:
    for key in _OF_JOBS:
        if key in meta.annotations:
            why = "does nothing here; it belongs in the metadata of a Volcano Job"
            yield Stray(f"metadata.annotations[{key}]", why)


def stray_node_keys(meta: ObjectMeta) -> Iterator[Stray]:
    for key in meta.annotations:
        if key not in (*_OF_NODES, *_WRITTEN_ON_NODES) and (
            why := _why(key, _OF_NODES, _OF_QUEUES, "a Queue")
        ):
            yield Stray(f"metadata.annotations[{key}]", why)
    for key in _OF_NODES:
        if key in meta.labels:
            yield Stray(f"metadata.labels[{key}]", _NO_LABEL)


def _strays(meta: ObjectMeta) -> Iterator[Stray]:
    for key in meta.annotations:
        if key not in _OF_WORK and (why := _why(key, _OF_WORK, _OF_QUEUES, "a Queue")):
            yield Stray(f"metadata.annotations[{key}]", why)
    for key in meta.labels:
        if key != names.MOVABLE and (why := _why(key, _OF_WORK, _OF_QUEUES, "a Queue")):
            yield Stray(f"metadata.labels[{key}]", why)


def _why(key: str, own: Collection[str], foreign: Collection[str], elsewhere: str) -> str:
    if key in own:
        return _NO_LABEL
    if key in foreign:
        return f"does nothing here; it is a setting of {elsewhere}"
    if key.startswith(PREFIX) and key not in _NOT_SETTINGS:
        known = [each.removeprefix(PREFIX) for each in own]
        near = did_you_mean(key.removeprefix(PREFIX), known, lambda name: PREFIX + name)
        return f"is not a setting{near or '; under ' + PREFIX + ' there are ' + ', '.join(known)}"
    prefix, slash, name = key.rpartition("/")
    if PREFIX + name in own and _LIKE_OURS.fullmatch(prefix + slash):
        return f"is not a setting; did you mean {PREFIX}{name}?"
    return ""
