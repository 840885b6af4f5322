"""Slices in the shape of those that NVIDIA's DRA driver publishes for A100s with dynamic MIG."""

from tests.scheduler.devices.dra.allocator.objects import (
    device,
    resource_slice,
    selectors,
    values,
)

NVIDIA = "gpu.nvidia.com"
CLASSES = {
    name: {
        "selectors": selectors(
            f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == '{kind}'"
        )
    }
    for name, kind in ((NVIDIA, "gpu"), ("mig.nvidia.com", "mig"))
}
PROFILES = {
    "1g.5gb": (1, 1, range(7)),
    "1g.10gb": (1, 2, (0, 2, 4, 6)),
    "2g.10gb": (2, 2, (0, 2, 4)),
    "3g.20gb": (3, 4, (0, 4)),
    "4g.20gb": (4, 4, (0,)),
    "7g.40gb": (7, 8, (0,)),
}
"""For each, its sevenths of the compute, its eighths of the memory, and where those may start."""


def profile(name):
    return f"device.attributes['{NVIDIA}'].profile == '{name}'"


def _counters(compute, first, size):
    memory = {f"memory-slice-{at}": 1 for at in range(first, first + size)}
    return {"multiprocessors": 14 * compute, **memory}


def _partitions(node, index):
    uuid, counter_set = f"GPU-{node}-{index}", f"gpu-{index}-counter-set"
    common = {"productName": "NVIDIA A100-SXM4-40GB", "driverVersion": {"version": "580.65.6"}}
    yield device(
        f"gpu-{index}",
        capacity={"memory": "40Gi"},
        counters={counter_set: _counters(7, 0, 8)},
        type="gpu",
        uuid=uuid,
        **common,
    )
    for name, (compute, size, starts) in PROFILES.items():
        for first in starts:
            yield device(
                f"gpu-{index}-mig-{name.replace('.', '')}-{first}",
                capacity={"memory": f"{5 * size}Gi", "multiprocessors": str(14 * compute)},
                counters={counter_set: _counters(compute, first, size)},
                type="mig",
                profile=name,
                parentUUID=uuid,
                **common,
            )


def slices(node, gpus):
    """One for the counters, and one for each GPU."""
    sets = [
        {"name": f"gpu-{index}-counter-set", "counters": values(_counters(7, 0, 8))}
        for index in range(gpus)
    ]
    pool = {"pool": node, "of": gpus + 1, "driver": NVIDIA}
    return [
        resource_slice(f"{node}-counters", sharedCounters=sets, **pool),
        *(resource_slice(f"{node}-{at}", _partitions(node, at), **pool) for at in range(gpus)),
    ]
