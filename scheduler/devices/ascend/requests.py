"""What a pod asks of Ascend NPUs, with its memory rounded up to what the chip can give."""

from collections.abc import Sequence

from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.gpus.ascend import MODE, SOFT, AscendPlugin, Chip
from scheduler.devices.vgpu.requests import (
    CardRequest,
    ContainerRequest,
    GpuSelector,
    comma_list,
    parse_container,
)


def npu_request(
    pod: Pod, resources: Amounts, plugins: Sequence[AscendPlugin]
) -> CardRequest | None:
    """None for a pod that wants no NPU."""
    asked = [each for each in plugins if resources.get(each.number) or resources.get(each.memory)]
    if not asked:
        return None
    plugin, annotations = asked[0], pod.metadata.annotations
    soft = annotations.get(MODE) == SOFT
    containers = [*pod.spec.init_containers, *pod.spec.containers]
    found = (parse_container(plugin, at, each) for at, each in enumerate(containers))
    asks = tuple(ask if soft else _rounded(ask, plugin.chip) for ask in found if ask)
    selector = GpuSelector(
        use_ids=comma_list(annotations.get(plugin.use_ids, "")),
        avoid_ids=comma_list(annotations.get(plugin.avoid_ids, "")),
        mode=SOFT if soft else "",
    )
    problem = _problem(asked, asks, soft=soft)
    # The plugin looks up a container's limits by card, so two containers cannot share one.
    return CardRequest(
        plugin, asks, len(containers), selector, (), plain=False, problem=problem, apart=True
    )


def least_npu_charge(minimum: Amounts, plugin: AscendPlugin, smallest: int) -> Amounts:
    """A group's `minResources`, with no more memory and cores than it will be charged.

    A request above a card's allocatable memory is rounded down to it, and only some modes count
    cores. `minResources` tell neither which container asked for what, nor its mode.
    """
    number, memory = minimum.get(plugin.number, 0), minimum.get(plugin.memory, 0)
    result = {name: value for name, value in minimum.items() if name != plugin.cores}
    most = plugin.chip.most_asked
    if number and not memory:
        result[plugin.memory] = number * smallest
    elif 0 < smallest < memory <= most * max(number, 1):
        result[plugin.memory] = max(smallest, memory * smallest // most)
    return result


def _rounded(ask: ContainerRequest, chip: Chip) -> ContainerRequest:
    """A template fixes the cores too. Memory that no card has is left, to be reported."""
    if ask.memory > chip.most_asked:
        return ask._replace(cores=0)
    template = chip.template_for(ask.memory) if ask.memory else None
    if template and template.memory < chip.memory_allocatable:
        return ask._replace(memory=template.memory, cores=0)
    return ask._replace(memory=0, percent=100, cores=0)


def _problem(asked: Sequence[AscendPlugin], asks: Sequence[ContainerRequest], *, soft: bool) -> str:
    plugin = asked[0]
    if len(asked) > 1:
        return f"it asks for both {plugin.vendor} and {asked[1].vendor}, and a node has one chip"
    for ask in asks:
        if ask.cores > 100:
            return f"it asks for {ask.cores} of {plugin.cores}, and an NPU has 100"
        if not soft and ask.number > 1 and 0 < ask.memory < plugin.chip.memory_allocatable:
            return (
                f"it asks for a part of each of {ask.number} NPUs, and a container with several "
                f"must take them whole: leave out {plugin.memory}"
            )
    return "" if asks else f"none of its containers asks for {plugin.number}"
