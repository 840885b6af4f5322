"""Finds out which GPUs a cluster has."""

import contextlib
import time
from collections.abc import Iterator

from pyroclast.api.core import NODES, Node
from pyroclast.api.gpu_pools import GpuPool, merged
from pyroclast.api.quantity import QuantityError, amounts
from pyroclast.api.questions import Answer, Question, Silence
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.client.claimed_devices import list_if_allowed
from pyroclast.gpus import claimed_cards, gpu_share, pools
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError
from pyroclast.gpus.node_plugin import plugin_of
from pyroclast.kube.asking import NotAllowedError, ask
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError, KubeError

_PAUSES = (0.2, 0.5, 1, 2, 4)


def find_pools(api: BlockingClient, namespace: str) -> list[GpuPool]:
    """Asks the scheduler, since few users may read nodes. If it is silent, reads them anyway."""
    answer = _ask(api, namespace)
    if answer.gpus is not None:
        return answer.gpus
    try:
        found = [pool for node in api.list(NODES) for pool in _pools_on(node)]
        return merged([*found, *_claimed_pools(api)])
    except ApiError as error:
        if error.code != 403:
            raise
    cause = answer.notice or "The scheduler is of an older release."
    raise KubeError(
        f"cannot tell how to ask this cluster for GPUs. {cause} You may not read its nodes either."
    )


def _ask(api: BlockingClient, namespace: str) -> Answer:
    """A script that submits many Jobs at once may find the scheduler busy."""
    pauses = iter(_PAUSES)
    while True:
        try:
            answer = ask(api, Question(namespace, gpus=True))
        except NotAllowedError as error:
            return Answer(silence=Silence.UNREACHABLE, detail=str(error))
        if answer.silence is not Silence.BUSY or (pause := next(pauses, None)) is None:
            return answer
        time.sleep(pause)


def _claimed_pools(api: BlockingClient) -> Iterator[GpuPool]:
    """Only the scheduler evaluates classes. The one for whole GPUs has its driver's name."""
    for slices in claimed_cards.gpu_pools_in(list_if_allowed(api, RESOURCE_SLICES) or ()):
        driver = slices[0].spec.driver
        devices = (device for each in slices for device in each.spec.devices)
        whole = (each for each in devices if claimed_cards.is_whole_gpu(driver, each))
        yield from claimed_cards.pools_of(driver, ((driver, each, False) for each in whole))


def _pools_on(node: Node) -> Iterator[GpuPool]:
    """A node does not tell the unit in which Volcano's plugin counts memory."""
    with contextlib.suppress(AnnotationError, QuantityError):
        if plugin := plugin_of(node, (VOLCANO, HAMI)):
            gpus = plugin.cards(node.metadata.annotations[plugin.register])
            yield from pools.registered_pools(pools.resources_of(plugin, 0), gpus)
        else:
            strategy = gpu_share.BY_MEMORY if gpu_share.shares_memory(node) else gpu_share.BY_NUMBER
            yield from pools.registered_pools(
                pools.resources_of(strategy, 0), gpu_share.gpus_on(node)
            )
            yield from pools.counted_pools(node, amounts(node.status.allocatable), {})
