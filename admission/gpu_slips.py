"""Warnings of GPU requests that Kubernetes accepts, but that their author cannot have meant."""

import contextlib
import difflib
import functools
import itertools
import math
import re

import msgspec

from admission.problems import MOST_SHOWN, Problem, Problems, quoted
from admission.review import Context, GpuLookups, Request, Verdict
from pyroclast.api import names
from pyroclast.api.meta import Json, Model, parse
from pyroclast.api.pod import Resources
from pyroclast.api.quantity import Quantity, QuantityError, parse_quantity
from pyroclast.gpus.annotations import HAMI, VOLCANO
from pyroclast.kube.errors import KubeError

_MIB = 2**20
_TOO_MANY_MIB = 10**6
"""No GPU has this much memory, so such a number counts bytes."""
_CLOSE = 0.8
_DOMAINS = {"volcano.sh": VOLCANO, "nvidia.com": HAMI, "hami.io": HAMI}
_SPELLINGS = {
    "number": ("gpu", "gpunum", "gpunumber", "gpucount"),
    "memory": ("gpumem", "gpumemory"),
    "percentage": ("gpumempercent", "gpumempercentage", "gpumemorypercentage", "gpupercentage"),
    "cores": ("gpucores",),
}
_MEANINGS = {spelling: field for field, each in _SPELLINGS.items() for spelling in each}
_KNOWN = {getattr(plugin, field) for plugin in (VOLCANO, HAMI) for field in _SPELLINGS}
_OTHERS = {"nvidia.com/pgpu", names.GPU_SHARE_MEMORY, names.GPU_SHARE_NUMBER}
"""Real resources that look like slips."""


class _Container(Model):
    resources: Resources = msgspec.field(default_factory=Resources)


class _Spec(Model):
    containers: list[_Container] = []
    init_containers: list[_Container] = []


def warn(request: Request, context: Context) -> Verdict:
    """The hook for pods and for Kubernetes' own workloads. It refuses nothing."""
    pod, prefix = request.object or {}, ""
    for key in ("jobTemplate", "template"):
        if isinstance(spec := pod.get("spec"), dict) and isinstance(spec.get(key), dict):
            pod, prefix = spec[key], f"{prefix}spec.{key}."
    found = itertools.islice(warnings(pod, context.gpus), MOST_SHOWN)
    return Verdict(warnings=[Problem(prefix + field, message) for field, message in found])


def warnings(pod: Json, cluster: GpuLookups | None) -> Problems:
    """For a pod or a pod template. `cluster` is asked only about a name that looks misspelt."""
    try:
        spec = parse(_resources_only(pod), _Spec)
    except (msgspec.ValidationError, AttributeError, TypeError):
        return  # a malformed template, whose fault the API server names
    renamed = functools.cache(lambda: _renamed(cluster))
    for kind, containers in (
        ("containers", spec.containers),
        ("initContainers", spec.init_containers),
    ):
        for index, container in enumerate(containers):
            limits = container.resources.limits
            for name, quantity in (container.resources.requests | limits).items():
                field = (
                    f"spec.{kind}[{index}].resources.{'limits' if name in limits else 'requests'}"
                )
                meant = name if name in _KNOWN else _meant(name[:100])
                if meant and meant != name:
                    if name in renamed():
                        continue
                    said = f"{quoted(name)} is not a known GPU resource"
                    yield Problem(field, f"{said}; did you mean {quoted(meant)}?")
                if meant in (VOLCANO.memory, HAMI.memory) and (mib := _in_mib(quantity)):
                    said = f"{meant} is a number of MiB, so {quoted(str(quantity))} is misread"
                    yield Problem(field, f"{said}; did you mean {mib}?")


def _resources_only(pod: Json) -> Json:
    spec = pod.get("spec") or {}
    return {
        kind: [{"resources": each.get("resources")} for each in spec.get(kind) or ()]
        for kind in ("containers", "initContainers")
    }


def _renamed(cluster: GpuLookups | None) -> list[str]:
    """A warning is not worth refusing the object for."""
    with contextlib.suppress(KubeError):
        return cluster.renamed_gpu_resources() if cluster else []
    return []


@functools.lru_cache(maxsize=1024)
def _meant(name: str) -> str | None:
    """The GPU resource that `name` nearly is. Other vendors' names are their own."""
    domain, _, word = name.lower().rpartition("/")
    word = re.sub("[^a-z0-9]", "", word)
    if domain:
        plugin = _DOMAINS.get(_closest(domain, [*_DOMAINS]) or "")
    elif "gpu" in word:
        plugin = VOLCANO if word.startswith("v") else HAMI
    else:
        return None
    spelling = _closest(word.removeprefix("v"), [*_MEANINGS])
    if plugin is None or spelling is None or name in _OTHERS:
        return None
    return str(getattr(plugin, _MEANINGS[spelling]))


def _closest(word: str, known: list[str]) -> str | None:
    swapped = (each for each in known if sorted(each) == sorted(word))
    return next(iter([*difflib.get_close_matches(word, known, 1, _CLOSE), *swapped]), None)


def _in_mib(quantity: Quantity) -> int | None:
    """What a quantity with a unit comes to. The API server itself writes 4000 as `4k`."""
    try:
        value = parse_quantity(quantity)
    except QuantityError:
        return None
    if str(quantity).endswith("m"):  # thousandths, where megabytes were meant
        return math.ceil(value * 1000)
    return math.ceil(value / _MIB) if value >= _TOO_MANY_MIB else None
