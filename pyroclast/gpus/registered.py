"""The GPUs that a node's device plugin has registered, each with an ID."""

from pyroclast.api.core import Node
from pyroclast.gpus import gpu_share
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError, Gpu
from pyroclast.gpus.node_plugin import plugin_of, renamed_counts

_PLUGINS = (VOLCANO, HAMI)


def registered_gpus(node: Node) -> tuple[Gpu, ...]:
    """None under NVIDIA's own plugin. Raises `AnnotationError`, which names the annotation."""
    renamed = (each for each, _ in renamed_counts(node, _PLUGINS))
    if (plugin := plugin_of(node, _PLUGINS) or next(renamed, None)) is None:
        return gpu_share.gpus_on(node)
    try:
        return plugin.cards(node.metadata.annotations[plugin.register])
    except AnnotationError as error:
        raise AnnotationError(f"Annotation {plugin.register} cannot be read: {error}") from None


def registered_ids(node: Node) -> list[str]:
    """None if they cannot be read."""
    try:
        return [gpu.uuid for gpu in registered_gpus(node)]
    except AnnotationError:
        return []
