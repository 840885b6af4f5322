"""Amounts, counts and lists as a person would say them."""

from collections.abc import Sequence
from functools import lru_cache

from pyroclast.api import names

RUNNING_JOBS = "running jobs"
"""Counted like a resource, one for each group with a pod on a node, so that a queue can cap it."""
WHOLE_GPUS = "whole GPUs"
"""Counted like a resource too, in millionths, where a GPU quota or a per-user limit needs it."""
ONE_GPU = 10**6
GPU_PRECISION = 100
"""Whole GPUs are shown to four decimal places."""
GPU_MEMORY = frozenset({names.VGPU_MEMORY, "nvidia.com/gpumem"})
"""Resources that are counted in MiB, or in a multiple of that."""

_GPU_COUNTS = frozenset(
    {names.VGPU_NUMBER, names.GPU_SHARE_NUMBER, "nvidia.com/gpu", "amd.com/gpu"}
)
_GPU_CORES = frozenset({names.VGPU_CORES, "nvidia.com/gpucores"})
_BYTES = {"memory": "memory", "ephemeral-storage": "ephemeral storage", "storage": "storage"}
_COUNTED = {"pods": "pod", "count/pods": "pod", RUNNING_JOBS: "running job"}
_SIZES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))
_MIB = 2**20
_HUGE = 2**50
_HUGE_GPU_COUNT = 10**6
"""The scheduler caps absurd requests somewhere above these, so larger figures are not shown."""


def gpus_of_model(model: str) -> str:
    """The part of `WHOLE_GPUS` that is of one model."""
    return f"{WHOLE_GPUS}: {model}"


def is_whole_gpus(resource: str) -> bool:
    return resource.startswith(WHOLE_GPUS)


@lru_cache(maxsize=4096)
def amount(resource: str, value: int, scale: int = 1) -> str:
    """As `2 CPUs` or `16 GiB of GPU memory`. `scale` is how many MiB a unit of GPU memory is."""
    name, value = _plain(resource), max(0, value)
    if not value:
        return f"no {noun(resource)}"
    if is_whole_gpus(name):
        shown = bare(name, value)
        return f"{shown} {noun(name).removesuffix('s' if shown == '1' else '')}"
    if name in GPU_MEMORY:
        return f"{size(value * scale * _MIB)} of GPU memory"
    if _is_bytes(name):
        return f"{size(value)} of {noun(resource)}"
    if value > (_HUGE_GPU_COUNT if name in _GPU_COUNTS else _HUGE):
        return f"more than a million {noun(resource)}"
    if name == "cpu":
        return f"{_decimal(value / 1000, 3)} {'CPU' if value == 1000 else 'CPUs'}"
    if name in _GPU_CORES:
        return f"{value}% of a GPU's cores"
    if name in _GPU_COUNTS or name in _COUNTED:
        return count(value, _COUNTED.get(name, "GPU"))
    if name.startswith(names.DEVICE_CLASS):
        return f"{count(value, 'device')} of class {name.removeprefix(names.DEVICE_CLASS)}"
    if f".{names.DEVICE_CLASS}" in name:
        return f"{value} {noun(name)}"
    return f"{value} {resource}"


@lru_cache(maxsize=4096)
def bare(resource: str, value: int, scale: int = 1) -> str:
    """The same where the resource has just been named: `2`, `16 GiB` or `none`."""
    name = _plain(resource)
    if value <= 0:
        return "none"
    if is_whole_gpus(name):
        return _decimal(max(value, GPU_PRECISION) / ONE_GPU, 4)
    if name in GPU_MEMORY or _is_bytes(name):
        return size(value * scale * _MIB if name in GPU_MEMORY else value)
    if value > (_HUGE_GPU_COUNT if name in _GPU_COUNTS else _HUGE):
        return "more than a million"
    if name == "cpu":
        return _decimal(value / 1000, 3)
    return f"{value}%" if name in _GPU_CORES else str(value)


def state(resource: str, value: int, scale: int, adjective: str) -> str:
    """As `3 are free`, `1 is taken` or `2 GiB is free`, where the resource has just been named."""
    name, shown = _plain(resource), bare(resource, value, scale)
    mass = name in GPU_MEMORY or name in _GPU_CORES or _is_bytes(name)
    return f"{shown} {'is' if mass or shown in ('1', 'none') else 'are'} {adjective}"


def noun(resource: str) -> str:
    """What a resource is called: `CPUs`, `memory`, `GPU memory`."""
    name = _plain(resource)
    if name in GPU_MEMORY:
        return "GPU memory"
    if name in _GPU_CORES:
        return "GPU cores"
    if name in _GPU_COUNTS or name == WHOLE_GPUS:
        return "GPUs"
    if is_whole_gpus(name):
        return f"{name.partition(': ')[2]} GPUs"
    if name in _COUNTED:
        return f"{_COUNTED[name]}s"
    if name.startswith(names.DEVICE_CLASS):
        return f"devices of class {name.removeprefix(names.DEVICE_CLASS)}"
    capacity, of_class, device_class = name.partition(f".{names.DEVICE_CLASS}")
    if of_class:
        return f"{capacity} of class {device_class}"
    return "CPUs" if name == "cpu" else _BYTES.get(name, resource)


def is_ambiguous(resource: str, value: int) -> bool:
    """Whether the words for an amount do not tell exactly what to write in a manifest."""
    name = _plain(resource)
    if name in GPU_MEMORY or name in _GPU_CORES or resource.startswith("limits."):
        return True
    return _is_bytes(name) and value % 2**28 != 0


def size(value: int) -> str:
    """A number of bytes. A size is never rounded so that it looks like a round one."""
    if value > _HUGE:
        return "more than 1 PiB"
    for unit, suffix in _SIZES:
        shown = round(value / unit, 2)
        if value >= unit and (shown * 4 % 1 or shown * unit == value):
            return f"{_decimal(shown, 2)} {suffix}"
    return count(value, "byte")


def count(number: int, thing: str) -> str:
    return f"{number} {thing}" if number == 1 else f"{number} {thing}s"


def ordinal(number: int) -> str:
    teen = 10 < number % 100 < 14
    return f"{number}{'th' if teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def period(seconds: float) -> str:
    """As `33 s`, `58 min` or `3 h 20 min`. It is rounded up."""
    if seconds <= 120:
        return f"{max(1, -int(-seconds // 1))} s"
    hours, minutes = divmod(-int(-seconds // 60), 60)
    return " ".join(f"{n} {unit}" for n, unit in ((hours, "h"), (minutes, "min")) if n)


def listed(parts: Sequence[str], last: str = " and ") -> str:
    """As `a, b and c`."""
    return last.join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _plain(resource: str) -> str:
    """Without the prefixes that a ResourceQuota uses."""
    return resource.removeprefix("requests.").removeprefix("limits.")


def _is_bytes(name: str) -> bool:
    return name in _BYTES or name.startswith(("hugepages-", f"memory.{names.DEVICE_CLASS}"))


def _decimal(value: float, places: int) -> str:
    return f"{value:.{places}f}".rstrip("0").rstrip(".")
