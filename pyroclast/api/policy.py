"""A queue's policy: what an administrator sets beyond the fields of Volcano's Queue.

Each setting is an annotation, which Volcano's CRDs and typed clients keep and ignore.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from pyroclast.api import gpu_models
from pyroclast.api.booleans import parse_bool
from pyroclast.api.duration import parse_duration
from pyroclast.api.name_lists import read_names
from pyroclast.api.quantity import parse_quantity
from pyroclast.api.submitter import Submitter
from pyroclast.spelling import did_you_mean

PER_USER = "pyroclast.io/per-user"
GPU_QUOTA = "pyroclast.io/gpu-quota"
MAX_RUN_TIME = "pyroclast.io/max-run-time"
MIN_RUN_TIME = "pyroclast.io/min-run-time"
PREEMPTIBLE = "pyroclast.io/preemptible"
MAX_PRIORITY = "pyroclast.io/max-priority"
ALLOWED_USERS = "pyroclast.io/allowed-users"
ALLOWED_GROUPS = "pyroclast.io/allowed-groups"

GPUS = "gpus"
"""Whole GPUs of any model. A slice counts as its part of the GPU's memory."""
RUNNING = "running"
"""Jobs, or other PodGroups, that have pods on nodes."""
PER_USER_KEYS = (GPUS, RUNNING, "cpu", "memory")

MOST_MODELS = 32
_MODEL = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_. ]{0,61}[A-Za-z0-9])?")
_NUMBER = re.compile(r"[0-9]{1,7}(\.[0-9]{1,6})?|\.[0-9]{1,6}")
_CLASS = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Policy:
    """One queue's own settings. Those of its ancestors apply too."""

    per_user: Mapping[str, Fraction] = field(default_factory=dict)
    """By a key of `PER_USER_KEYS`: whole GPUs, Jobs, CPUs and bytes."""
    gpu_quota: Mapping[str, Fraction] = field(default_factory=dict)
    """Whole GPUs by model, and under `GPUS` of all models together. Other models have no limit."""
    max_run_time: float | None = None
    min_run_time: float | None = None
    preemptible: bool | None = None
    max_priority: str = ""
    """The name of a PriorityClass."""
    users: frozenset[str] | None = None
    groups: frozenset[str] | None = None

    def admits(self, submitter: Submitter) -> bool:
        """A queue with neither list admits everybody. Otherwise, being on either is enough."""
        if self.users is None and self.groups is None:
            return True
        in_a_group = not (self.groups or frozenset()).isdisjoint(submitter.groups)
        return in_a_group or submitter.user in (self.users or ())


NO_POLICY = Policy()


class Unreadable(NamedTuple):
    key: str
    why: str


def read_policy(annotations: Mapping[str, str]) -> tuple[Policy, list[Unreadable]]:
    """The settings that can be read, and what is wrong with the others."""
    values: dict[str, Any] = {}
    problems = []
    for key, (name, read) in _SETTINGS.items():
        if key in annotations:
            try:
                values[name] = read(annotations[key].strip())
            except ValueError as error:
                problems.append(Unreadable(key, str(error)))
    return Policy(**values) if values else NO_POLICY, problems


def run_time_limit(policies: Iterable[Policy]) -> float | None:
    """The shortest limit of a queue and its ancestors."""
    return min((each.max_run_time for each in policies if each.max_run_time), default=None)


def _per_user(text: str) -> dict[str, Fraction]:
    limits: dict[str, Fraction] = {}
    for key, value in _pairs(text, "gpus=4,running=10"):
        if key not in PER_USER_KEYS:
            choices = did_you_mean(key, PER_USER_KEYS) or f"; use {', '.join(PER_USER_KEYS)}"
            raise ValueError(f"{key[:40]!r} cannot be limited for each user{choices}")
        limits[key] = _number(key, value) if key in (GPUS, RUNNING) else parse_quantity(value)
        if limits[key] < 0 or (key == RUNNING and limits[key].denominator > 1):
            raise ValueError(f"{key} must be {'a whole number' if key == RUNNING else '0 or more'}")
    return limits


def _gpu_quota(text: str) -> dict[str, Fraction]:
    limits: dict[str, Fraction] = {}
    for key, value in _pairs(text, "H100=4,A10=2"):
        if key.lower() in ("gpu", *PER_USER_KEYS) and key != GPUS:
            raise ValueError(f"{key!r} is not a GPU model; write {GPUS} for all models together")
        if not _MODEL.fullmatch(key):
            raise ValueError(f"{key[:70]!r} is not the name of a GPU model, such as H100")
        if len(limits) == MOST_MODELS:
            raise ValueError(f"names more than {MOST_MODELS} models")
        limits[key] = _number(key, value)
    return limits


def _pairs(text: str, example: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for part in filter(None, map(str.strip, re.split(r"[,\n]", text))):
        key, equals, value = map(str.strip, part.partition("="))
        if not (key and equals):
            raise ValueError(f"{part[:40]!r} is not a name and a number, as in {example}")
        if gpu_models.words(key) in seen:
            raise ValueError(f"names {key[:70]} twice")
        seen.add(gpu_models.words(key))
        yield key, value


def _number(key: str, text: str) -> Fraction:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{key}: {text[:40]!r} is not a number, such as 4 or 0.5")
    return Fraction(text)


def _max_run_time(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise ValueError("must be 1s or more; remove it for no limit")
    return seconds


def _min_run_time(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise ValueError("must not be negative")
    return seconds


def _boolean(text: str) -> bool:
    if (value := parse_bool(text)) is None:
        raise ValueError(f"{text[:40]!r} is neither true nor false")
    return value


def _priority_class(text: str) -> str:
    if not _CLASS.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not the name of a PriorityClass")
    return text


def _members(text: str) -> frozenset[str]:
    return frozenset(read_names(text))


_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    PER_USER: ("per_user", _per_user),
    GPU_QUOTA: ("gpu_quota", _gpu_quota),
    MAX_RUN_TIME: ("max_run_time", _max_run_time),
    MIN_RUN_TIME: ("min_run_time", _min_run_time),
    PREEMPTIBLE: ("preemptible", _boolean),
    MAX_PRIORITY: ("max_priority", _priority_class),
    ALLOWED_USERS: ("users", _members),
    ALLOWED_GROUPS: ("groups", _members),
}
KEYS = tuple(_SETTINGS)
