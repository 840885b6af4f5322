"""A queue's policy: what an administrator sets beyond the fields of Volcano's Queue.

Each setting is an annotation, which Volcano's CRDs and typed clients keep and ignore.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from pyroclast.api import gpu_models
from pyroclast.api.booleans import parse_bool
from pyroclast.api.duration import parse_length
from pyroclast.api.name_lists import read_names
from pyroclast.api.provisioning import ATOMIC_SCALE_UP, LONGEST_PARAMETER, MOST_PARAMETERS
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
PROVISIONING_CLASS = "pyroclast.io/provisioning-class"
PROVISIONING_PARAMETERS = "pyroclast.io/provisioning-parameters"

GPUS = "gpus"
"""Whole GPUs of any model. A slice counts as its part of the GPU's memory."""
RUNNING = "running"
"""Jobs, or other PodGroups, that have pods on nodes."""
PER_USER_KEYS = (GPUS, RUNNING, "cpu", "memory")

MOST_MODELS = 32
_MODEL = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_. ]{0,61}[A-Za-z0-9])?")
_NUMBER = re.compile(r"[0-9]{1,7}(\.[0-9]{1,6})?|\.[0-9]{1,6}")
_YAML_LIST = re.compile(r"\A\[.*\]\Z|^\s*- ", re.DOTALL | re.MULTILINE)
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
    provisioning_class: str = ""
    """If set, its gangs ask for nodes by ProvisioningRequests of this class."""
    provisioning_parameters: tuple[tuple[str, str], ...] = ()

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


def read_policy(annotations: Mapping[str, str]) -> tuple[Policy, tuple[Unreadable, ...]]:
    """The settings that can be read, and what is wrong with the others."""
    return _read(tuple(map(annotations.get, _SETTINGS)))


@lru_cache(maxsize=1024)
def _read(texts: tuple[str | None, ...]) -> tuple[Policy, tuple[Unreadable, ...]]:
    values: dict[str, Any] = {}
    problems = []
    for text, (key, (name, read)) in zip(texts, _SETTINGS.items(), strict=True):
        if text is not None:
            try:
                values[name] = read(text.strip())
            except ValueError as error:
                problems.append(Unreadable(key, str(error)))
    return Policy(**values) if values else NO_POLICY, tuple(problems)


class InForce(NamedTuple):
    """What a queue and its ancestors say together about each piece of work in it."""

    max_run_time: float | None = None
    """The shortest of their limits."""
    min_run_time: float | None = None
    """The nearest queue that has this setting decides, as it does for `preemptible`."""
    preemptible: bool | None = None
    max_priorities: tuple[str, ...] = ()
    """The lowest of these PriorityClasses is the limit."""
    provisioning_class: str = ""
    """The nearest queue's, and likewise the parameters."""
    provisioning_parameters: tuple[tuple[str, str], ...] = ()


NO_RULES = InForce()


def in_force(path: Sequence[Policy]) -> InForce:
    """`path` begins with the queue's own policy, and ends with the root's."""
    return InForce(
        min((each.max_run_time for each in path if each.max_run_time), default=None),
        next((each.min_run_time for each in path if each.min_run_time is not None), None),
        next((each.preemptible for each in path if each.preemptible is not None), None),
        tuple(each.max_priority for each in path if each.max_priority),
        next(filter(None, (each.provisioning_class for each in path)), ""),
        next(filter(None, (each.provisioning_parameters for each in path)), ()),
    )


def _per_user(text: str) -> dict[str, Fraction]:
    limits: dict[str, Fraction] = {}
    for key, value in pairs(text):
        if key not in PER_USER_KEYS:
            choices = did_you_mean(key, PER_USER_KEYS) or f"; use {', '.join(PER_USER_KEYS)}"
            raise ValueError(f"{key[:40]!r} cannot be limited for each user{choices}")
        limits[key] = _number(key, value) if key in (GPUS, RUNNING) else parse_quantity(value)
        if limits[key] < 0 or (key == RUNNING and limits[key].denominator > 1):
            raise ValueError(f"{key} must be {'a whole number' if key == RUNNING else '0 or more'}")
        if key == "memory" and 0 < limits[key] < 2**20:
            raise ValueError(f"memory: {value[:40]} is in bytes; give a unit, as in 64Gi")
    return limits


def _gpu_quota(text: str) -> dict[str, Fraction]:
    limits: dict[str, Fraction] = {}
    for key, value in pairs(text):
        if key.lower() in ("gpu", *PER_USER_KEYS) and key != GPUS:
            raise ValueError(f"{key!r} is not a GPU model; write {GPUS} for all models together")
        if not _MODEL.fullmatch(key):
            raise ValueError(f"{key[:70]!r} is not the name of a GPU model, such as H100")
        if len(limits) == MOST_MODELS:
            raise ValueError(f"names more than {MOST_MODELS} models")
        limits[key] = _number(key, value)
    return limits


def pairs(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in a text such as `H100=4,A10=2`."""
    seen = set()
    for part in filter(None, map(str.strip, re.split(r"[,\n]", text))):
        key, equals, value = map(str.strip, part.partition("="))
        if not (key and equals):
            raise ValueError(f"{part[:40]!r} is not a name and a number, as in gpus=4")
        if "=" in value:
            raise ValueError(f"{part[:40]!r} needs a comma between its limits")
        if gpu_models.words(key) in seen:
            raise ValueError(f"names {key[:70]} twice")
        seen.add(gpu_models.words(key))
        yield key, value


def _number(key: str, text: str) -> Fraction:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{key}: {text[:40]!r} is not a number, such as 4 or 0.5")
    return Fraction(text)


def _max_run_time(text: str) -> float:
    if (seconds := parse_length(text)) < 1:
        raise ValueError("must be 1s or more; remove it for no limit")
    return seconds


def _min_run_time(text: str) -> float:
    if (seconds := parse_length(text)) < 0:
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


def _provisioning_class(text: str) -> str:
    if not ("." in text and _CLASS.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a provisioning class, such as {ATOMIC_SCALE_UP}")
    return text


def _provisioning_parameters(text: str) -> tuple[tuple[str, str], ...]:
    parameters = tuple(pairs(text))
    if len(parameters) > MOST_PARAMETERS:
        raise ValueError(f"names more than {MOST_PARAMETERS} parameters")
    for key, value in parameters:
        if len(value) > LONGEST_PARAMETER:
            raise ValueError(f"{key[:70]} is longer than {LONGEST_PARAMETER} characters")
    return parameters


def _members(text: str) -> frozenset[str]:
    if _YAML_LIST.search(text):
        raise ValueError("is not a YAML list; write the names with commas between them, as a,b")
    if "*" in (names := frozenset(read_names(text))):
        raise ValueError("has no wildcards; the group system:authenticated stands for every user")
    return names


_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    PER_USER: ("per_user", _per_user),
    GPU_QUOTA: ("gpu_quota", _gpu_quota),
    MAX_RUN_TIME: ("max_run_time", _max_run_time),
    MIN_RUN_TIME: ("min_run_time", _min_run_time),
    PREEMPTIBLE: ("preemptible", _boolean),
    MAX_PRIORITY: ("max_priority", _priority_class),
    ALLOWED_USERS: ("users", _members),
    ALLOWED_GROUPS: ("groups", _members),
    PROVISIONING_CLASS: ("provisioning_class", _provisioning_class),
    PROVISIONING_PARAMETERS: ("provisioning_parameters", _provisioning_parameters),
}
KEYS = tuple(_SETTINGS)
