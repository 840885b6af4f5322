"""Which classes give whole GPUs on a node, for `pyroclast run --gpus`."""

from collections.abc import Iterator, Mapping

from pyroclast.api.gpu_pools import GpuPool
from pyroclast.gpus.claimed_cards import is_whole_gpu, pools_of
from scheduler.devices.dra.allocator.reach import Reach
from scheduler.devices.dra.allocator.requests import Option
from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.allocator.used import Used


def gpu_pools(reach: Reach, classes: Mapping[str, Option], used: Used) -> Iterator[GpuPool]:
    """A GPU is listed once: under the class with its driver's name, or else the first by name."""
    if not reach.devices:
        return
    supply, listed = Supply(used), set[str]()
    drivers = {each.driver for each in reach.devices}
    for name in sorted(classes, key=lambda name: (name not in drivers, name)):
        found = reach.candidates(option := classes[name])
        if all(not c.error and is_whole_gpu(c.device.driver, c.device.spec) for c in found):
            new = [each for each in found if each.device.id not in listed]
            listed.update(each.device.id for each in new)
            states = ((c.device.driver, c.device.spec, supply.allows(option, c)) for c in new)
            yield from pools_of(name, states)
