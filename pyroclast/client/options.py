"""The options of `run`, and how to read each as people type it.

Every problem raises `InvalidError` with the name of the option.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Literal, NamedTuple

from pyroclast.api.duration import DurationError, parse_time_limit
from pyroclast.client.errors import InvalidError
from pyroclast.client.gpu_request import GpuWish

Framework = Literal["pytorch", "mpi", "ray", "tensorflow"]
Pairs = Mapping[str, str | int | float] | Sequence[str]
"""A mapping, or texts such as `KEY=VALUE`."""

_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_SIZE = re.compile(rf"({_NUMBER}) ?([KMGT])(?:i?B|i)?", re.IGNORECASE)
_MIB = {"K": Fraction(1, 1024), "M": Fraction(1), "G": Fraction(1024), "T": Fraction(1024**2)}
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_LABEL_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_LABEL = re.compile(rf"({_OBJECT_NAME.pattern}/)?{_LABEL_WORD}=({_LABEL_WORD})?", re.ASCII)
_LONGEST_TIME = 2**31 - 1
_MOST_GPUS = 1024


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What `Client.run` takes. Resources are those of each pod."""

    command: Sequence[str]
    image: str
    name: str | None = None
    queue: str | None = None
    gpus: float | str | None = None
    gpu_memory: str | None = None
    gpu_type: str | None = None
    cpu: float | str | None = None
    memory: str | None = None
    time: str | timedelta | None = None
    priority: str | None = None
    env: Pairs = ()
    volumes: Sequence[str] = ()
    workdir: str | None = None
    labels: Pairs = ()
    nodes: int = 1
    framework: Framework | None = None
    array: str | range | None = None


class Mount(NamedTuple):
    kind: str
    """`pvc`, `configmap` or `secret`."""
    name: str
    path: str
    read_only: bool


def command_words(command: Sequence[str]) -> list[str]:
    if isinstance(command, str | bytes):
        example = 'such as ["python", "train.py"]; for a shell, ["sh", "-c", "..."]'
        raise InvalidError("command", f"must be a list of words, {example}")
    words = [_text("command", word) for word in command]
    if not words or not words[0]:
        raise InvalidError("command", "is missing; give the program to run, and its arguments")
    if words[0].startswith("-"):
        problem = "is no program; the command replaces the image's entry point, so begin with that"
        raise InvalidError("command", f"{_shown(words[0])} {problem}")
    if variable := re.match(r"\w+=", words[0]):
        problem = "sets a variable, which only a shell can; put env before it"
        raise InvalidError("command", f"{_shown(variable[0] + '...')} {problem}")
    if " " in words[0] and not words[0].startswith(("/", ".")):
        problem = "is one word with spaces; give the words apart, or put sh -c before it"
        raise InvalidError("command", f"{_shown(words[0])} {problem}")
    return words


def image_name(image: str) -> str:
    name = _text("image", image).strip().removeprefix("docker://")
    repository = re.sub(r"^[^/]*[.:][^/]*/", "", name).partition("@")[0].partition(":")[0]
    if not (re.fullmatch(r"[\w][\w.:/@+-]*", name, re.ASCII) and repository == repository.lower()):
        example = "such as python:3.12, in lower case up to the tag"
        raise InvalidError("image", f"{_shown(image)} is not the name of an image, {example}")
    return name


def object_name(option: str, name: str, kind: str) -> str:
    if not (isinstance(name, str) and _OBJECT_NAME.fullmatch(name.strip())):
        raise InvalidError(option, f"{_shown(name)} is not the name of a {kind}")
    return name.strip()


def mebibytes(option: str, size: str) -> int:
    """As in Slurm, `16G` is 16 GiB, and so are `16GB` and `16Gi`."""
    text = str(size).strip()
    if re.fullmatch(_NUMBER, text):
        raise InvalidError(option, f"{text} needs a unit, as in {text}G or {text}M")
    if (found := _SIZE.fullmatch(text)) is None or not Fraction(found[1]):
        raise InvalidError(option, f"{_shown(size)} is not a size, such as 512M or 16G")
    return math.ceil(Fraction(found[1]) * _MIB[found[2].upper()])


def millicores(cpu: float | str) -> int:
    found = re.fullmatch(rf"({_NUMBER})(m?)", str(cpu).strip())
    if found is None or not Fraction(found[1]):
        raise InvalidError("cpu", f"{_shown(cpu)} is not a number of CPUs, such as 4, 0.5 or 500m")
    return math.ceil(Fraction(found[1]) * (1 if found[2] else 1000))


def seconds(time: str | timedelta) -> int:
    if not isinstance(time, str | timedelta):
        raise InvalidError("time", f'{_shown(time)} needs a unit; give a timedelta, or "4h"')
    try:
        length = time.total_seconds() if isinstance(time, timedelta) else parse_time_limit(time)
    except DurationError as error:
        raise InvalidError("time", str(error)) from None
    if not 0 < length <= _LONGEST_TIME:
        raise InvalidError("time", "must be above 0 and below 68 years; leave it out for no limit")
    return math.ceil(length)


def gpu_wish(options: RunOptions) -> GpuWish | None:
    """None for no GPU. A type or an amount of memory alone means one GPU."""
    sized, typed = options.gpu_memory is not None, options.gpu_type is not None
    amount = Fraction(sized or typed) if options.gpus is None else _gpu_amount(options.gpus)
    if not amount:
        if sized or typed:
            raise InvalidError("gpu_memory" if sized else "gpu_type", "cannot go with 0 GPUs")
        return None
    memory = 0 if options.gpu_memory is None else mebibytes("gpu_memory", options.gpu_memory)
    if options.gpu_type is None:
        return GpuWish(amount, memory)
    text = _text("gpu_type", options.gpu_type).strip()
    if "=" in text:
        return GpuWish(amount, memory, node_label=_label("gpu_type", text))
    if not (models := tuple(filter(None, map(str.strip, text.split(","))))):
        raise InvalidError("gpu_type", "is empty; give a type such as H100, or leave it out")
    return GpuWish(amount, memory, models)


def _gpu_amount(gpus: float | str) -> Fraction:
    text = str(gpus).strip()
    if not re.fullmatch(rf"{_NUMBER}|[0-9]{{1,4}}/[1-9][0-9]{{0,3}}", text):
        hint = "; the type is an option of its own" if ":" in text else ""
        raise InvalidError("gpus", f"{_shown(gpus)} is not a number, such as 2 or 0.25{hint}")
    amount = Fraction(text)
    if amount > _MOST_GPUS:
        raise InvalidError("gpus", f"{text} is more than the limit of {_MOST_GPUS} for one pod")
    if amount.denominator > 1 and not Fraction(1, 100) <= amount < 1:
        raise InvalidError("gpus", f"{text} is neither whole, nor a part of one GPU from 0.01 up")
    return amount


def variables(env: Pairs) -> dict[str, str]:
    """A name alone passes on the value that it has here. No message repeats a value."""
    found = {}
    for name, value in _pairs("env", env):
        if not _VARIABLE.fullmatch(name):
            raise InvalidError("env", f"{_shown(name)} is not the name of a variable")
        if value is None and name not in os.environ:
            raise InvalidError("env", f"{name} is not set here; write {name}=VALUE")
        found[name] = _text("env", os.environ[name]) if value is None else value
    return found


def label_values(labels: Pairs) -> dict[str, str]:
    texts = (key if value is None else f"{key}={value}" for key, value in _pairs("labels", labels))
    return dict(_label("labels", text) for text in texts)


def _label(option: str, text: str) -> tuple[str, str]:
    if not _LABEL.fullmatch(text):
        rule = "KEY=VALUE, each of at most 63 letters, digits and inner - _ ."
        raise InvalidError(option, f"{_shown(text)} is not a label; write {rule}")
    key, _, value = text.partition("=")
    return key, value


def _pairs(option: str, pairs: Pairs) -> Iterator[tuple[str, str | None]]:
    if isinstance(pairs, Mapping):
        yield from ((_text(option, key), _text(option, value)) for key, value in pairs.items())
        return
    for each in [pairs] if isinstance(pairs, str) else pairs:
        key, equals, value = _text(option, each).partition("=")
        yield key, value if equals else None


def mounts(volumes: Sequence[str]) -> list[Mount]:
    if isinstance(volumes, Mapping):
        raise InvalidError("volumes", 'must be a list, such as ["datasets:/data:ro"]')
    found = [_mount(each) for each in ([volumes] if isinstance(volumes, str) else volumes)]
    paths = [each.path for each in found]
    if repeated := next((path for path in paths if paths.count(path) > 1), None):
        raise InvalidError("volumes", f"two volumes are mounted at {_shown(repeated)}")
    return found


def _mount(volume: str) -> Mount:
    text = _text("volumes", volume).strip()
    if text.startswith(("/", ".", "~")):
        problem = "names a folder of this machine, which pods cannot see; write CLAIM:/PATH"
        raise InvalidError("volumes", f"{_shown(text)} {problem}")
    found = re.fullmatch(r"(?:(?i:(pvc|configmap|secret))/)?([^:/]+):(/[^:]+)(?::(ro|rw))?", text)
    if found is None:
        forms = "CLAIM:/PATH, CLAIM:/PATH:ro, configmap/NAME:/PATH or secret/NAME:/PATH"
        raise InvalidError("volumes", f"{_shown(text)} is not one of {forms}")
    name = object_name("volumes", found[2], "volume")
    return Mount((found[1] or "pvc").lower(), name, found[3].rstrip("/"), found[4] == "ro")


def directory(workdir: str) -> str:
    if not (path := _text("workdir", workdir)).startswith("/"):
        raise InvalidError("workdir", f"{_shown(path)} must be an absolute path in the container")
    return path


def _text(option: str, value: object) -> str:
    """Numbers and paths are taken too, since sweeps are written with them."""
    if not isinstance(value, str | int | float | os.PathLike):
        raise InvalidError(option, f"takes text, not {type(value).__name__}")
    text = str(value)
    if re.search("[\0\ud800-\udfff]", text):
        raise InvalidError(option, "must be UTF-8 text without null characters")
    return text


def _shown(value: object) -> str:
    return repr(value[:80]) if isinstance(value, str) else str(value)[:80]
