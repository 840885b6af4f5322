"""The GPUs that a pod was given, which it still shows once it has finished."""

import contextlib
import functools
import re

from pyroclast.api.pod import Pod
from pyroclast.api.quantity import QuantityError, amount
from pyroclast.gpus import gpu_share
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError, decode_assignment

ASSIGNED = (VOLCANO.assigned, HAMI.assigned)
_ID = re.compile(r"[\w./-]{1,64}", re.ASCII)


def gpu_ids(pod: Pod) -> tuple[str, ...]:
    annotations = pod.metadata.annotations
    text = annotations.get(VOLCANO.assigned) or annotations.get(HAMI.assigned)
    if not text and (listed := annotations.get(gpu_share.INDEX)):
        with contextlib.suppress(AnnotationError):
            return gpu_share.indexes(listed)
    return _ids(text) if text else ()


def whole_gpus(pod: Pod) -> int:
    """How many it asks NVIDIA's own device plugin for. That one does not tell which they are."""
    count = 0
    for container in pod.spec.containers:
        if quantity := container.resources.limits.get(HAMI.number):
            with contextlib.suppress(QuantityError):
                count += amount(HAMI.number, quantity)
    return count


@functools.lru_cache(maxsize=8192)
def _ids(text: str) -> tuple[str, ...]:
    try:
        found = (part.uuid for slices in decode_assignment(text) for part in slices)
    except AnnotationError:
        return ()
    return tuple(dict.fromkeys(filter(_ID.fullmatch, found)))
