"""GPUs as `sandbox add-node --gpus` names them, such as `H100:8`."""

import re
from typing import NamedTuple

from pyroclast.api.gpu_models import is_model, short_name
from pyroclast.gpus.annotations import MOST_GPUS
from pyroclast.gpus.ascend import ASCEND_310P
from pyroclast.spelling import did_you_mean
from sandbox.errors import SandboxError

_GIB = {
    "A10": 24,
    "A10G": 24,
    "A30": 24,
    "A40": 48,
    "A100": 80,
    "A800": 80,
    "B200": 180,
    "H20": 96,
    "H100": 80,
    "H200": 141,
    "H800": 80,
    "L4": 24,
    "L40": 48,
    "L40S": 48,
    "P100": 16,
    "T4": 16,
    "V100": 32,
}
_SPEC = re.compile(r"([A-Za-z0-9](?:[-\w. ]{0,48}[A-Za-z0-9])?)(?::([0-9]{1,4}))?", re.ASCII)
_STATED_SIZE = re.compile(r"\b([1-9][0-9]{0,3})GB\b", re.IGNORECASE)


class Gpus(NamedTuple):
    type: str
    number: int
    memory: int
    """Of each, in MiB."""


def read_gpus(text: str, memory: int | None = None) -> Gpus:
    """`memory` overrides the model's own, and a model that is not well known needs it."""
    if (found := _SPEC.fullmatch(text.strip())) is None:
        raise SandboxError(f"--gpus: {text[:60]!r} is not MODEL:COUNT, such as H100:8")
    model, number = short_name(found[1]), int(found[2] or 1)
    if not 1 <= number <= MOST_GPUS:
        raise SandboxError(f"--gpus: a node has from 1 to {MOST_GPUS} GPUs, not {number}")
    model = model.upper() if model.upper() in _GIB else model
    return Gpus(f"NVIDIA-{model}", number, memory or _memory_of(model))


def read_npus(text: str, memory: int | None = None) -> tuple[Gpus, int]:
    """Also returns into how many slices each can be split."""
    chip = text.strip().partition(":")[0]
    if not re.fullmatch(r"Ascend[-A-Za-z0-9]{0,30}[A-Za-z0-9]", chip):
        raise SandboxError(f"--gpus: {text[:60]!r} is not CHIP:COUNT, such as Ascend310P:4")
    known = ASCEND_310P.memory_allocatable if chip == ASCEND_310P.common_word else None
    npus = read_gpus(text, memory or known)._replace(type=chip)
    return npus, max(1, npus.memory // ASCEND_310P.templates[0].memory)


def _memory_of(model: str) -> int:
    if stated := _STATED_SIZE.search(model):
        return int(stated[1]) * 1024
    for known, size in _GIB.items():
        if is_model(model, known):
            return size * 1024
    raise SandboxError(
        f"--gpus: the memory of {model!r} is not known, so give it with --gpu-memory"
        + did_you_mean(model, _GIB)
    )
