"""What would change on the nodes of gpu-share, gpu-number and Ascend vNPU."""

from collections.abc import Callable

from preflight.findings import Findings, blocker, change
from preflight.survey import Survey
from pyroclast.api.core import NODES, Node
from pyroclast.api.meta import Json
from pyroclast.api.queue import QUEUES
from pyroclast.gpus import ascend, gpu_share
from pyroclast.gpus.annotations import HAMI, AnnotationError


def check(survey: Survey, is_on: Callable[[str], bool]) -> Findings:
    """`is_on` tells whether an argument of deviceshare, named without its prefix, is true."""
    sharing, number, npus = map(
        is_on, ("GPUSharingEnable", "GPUNumberEnable", "AscendHAMiVNPUEnable")
    )
    for body, node in survey.each(NODES):
        if sharing or number:
            yield from _indexed_gpus(body, node, sharing=sharing, number=number)
        if npus:
            yield from _npus(body, node)
    for body, queue in survey.each(QUEUES) if npus else ():
        limited = (*queue.spec.capability, *queue.spec.deserved)
        if any(name.startswith("huawei.com/") and name.endswith("-memory") for name in limited):
            yield change(body, "its NPU memory would count what the cards give, not what pods ask")


def _indexed_gpus(body: Json, node: Node, *, sharing: bool, number: bool) -> Findings:
    try:
        gpus = gpu_share.gpus_on(node)
    except AnnotationError as error:
        yield blocker(body, f"its cards would be out of use: {error}")
        return
    if gpus and sharing and not (number or gpu_share.shares_memory(node)):
        message = f"it offers no {gpu_share.MEMORY}, so its cards would get no pods"
        yield change(body, f"{message} without deviceshare.GPUNumberEnable")


def _npus(body: Json, node: Node) -> Findings:
    for word in ascend.registered_words(node.metadata.annotations):
        key = ascend.REGISTER_PREFIX + word
        try:
            if not all(card.healthy for card in HAMI.cards(node.metadata.annotations[key])):
                yield change(body, "its unhealthy NPUs would get no more pods")
        except AnnotationError as error:
            yield blocker(body, f"its NPUs would be out of use: {key}: {error}")
