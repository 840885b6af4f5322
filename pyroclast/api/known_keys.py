"""Finds labels and annotations under `pyroclast.io/` that would do nothing."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pyroclast.api import evictions, names, policy, submitter
from pyroclast.api.failed_on import FAILED_ON
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.queue import ALLOWED_NAMESPACES, MAX_RUNNING_JOBS
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES
from pyroclast.spelling import did_you_mean

PREFIX = "pyroclast.io/"
_OF_QUEUES = (MAX_RUNNING_JOBS, ALLOWED_NAMESPACES, *policy.KEYS)
_OF_WORK = (names.MOVABLE, names.RUNNING_ESTIMATE, names.ELASTIC)
_NOT_SETTINGS = (
    *(submitter.USER, submitter.GROUPS, names.TEMPLATE_HASH, names.RELEASED, evictions.NOTES),
    *(FIRST_STAGE, LATER_STAGES, names.SUBMIT_AFTER, names.FLOW_OUTCOME, FAILED_ON),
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


def stray_work_keys(labels: Collection[str], annotations: Collection[str]) -> Iterator[Stray]:
    """For a Job, a PodGroup or a pod."""
    for key in annotations:
        if key not in _OF_WORK and (why := _why(key, _OF_WORK, _OF_QUEUES, "a Queue")):
            yield Stray(f"metadata.annotations[{key}]", why)
    for key in labels:
        if key != names.MOVABLE and (why := _why(key, _OF_WORK, _OF_QUEUES, "a Queue")):
            yield Stray(f"metadata.labels[{key}]", why)


def _why(key: str, own: Collection[str], foreign: Collection[str], elsewhere: str) -> str:
    if key in own:
        return "does nothing as a label; make it an annotation"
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
