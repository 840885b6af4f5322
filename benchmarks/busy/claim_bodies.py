"""The classes, slices and claims of the scenarios in which GPUs come by ResourceClaim."""

from collections.abc import Iterator

from benchmarks.busy.workload import GPU_MEMORY, GPUS_PER_NODE, Gang, Scenario
from pyroclast.api.meta import Json

GPUS, CHANNELS = "gpu.example.com", "channel.example.com"
_DEVICES_IN_A_SLICE = 128
_EIGHTHS = 8


def device_class(driver: str) -> Json:
    test = f"device.driver == '{driver}' && device.attributes['{driver}'].type == 'whole'"
    return {"metadata": {"name": driver}, "spec": {"selectors": [{"cel": {"expression": test}}]}}


def node_slices(node: str, *, partitioned: bool) -> list[Json]:
    """A partitioned GPU is also offered in halves, quarters and eighths, which overlap."""
    names = [f"gpu-{at}" for at in range(GPUS_PER_NODE)]
    if not partitioned:
        return _pool(GPUS, node, [{"devices": [_gpu(node, name, _EIGHTHS) for name in names]}])
    sets = [{"name": name, "counters": _counters(0, _EIGHTHS)} for name in names]
    devices = [{"devices": list(_partitions(node, name))} for name in names]
    return _pool(GPUS, node, [{"sharedCounters": sets}, *devices])


def channel_slices(channels: int) -> list[Json]:
    """One pool that all nodes reach."""
    devices = [
        {"name": f"channel-{at}", "attributes": {"type": {"string": "whole"}}}
        for at in range(channels)
    ]
    starts = range(0, channels, _DEVICES_IN_A_SLICE)
    specs = [{"devices": devices[at : at + _DEVICES_IN_A_SLICE]} for at in starts]
    return _pool(CHANNELS, "channels", specs, all_nodes=True)


def gpu_claim(gang: Gang, scenario: Scenario) -> tuple[str, Json]:
    """A template's name and its claim. Every GPU passes the selectors, which differ."""
    memory = 1024 * gang.cpus_per_gpu if scenario.varied_claims else 0
    test = f"device.capacity['{GPUS}'].memory.compareTo(quantity('{memory}Mi')) >= 0"
    return f"gpus-{gang.gpus}-{memory}", claim(GPUS, gang.gpus, [test] if memory else [])


def claim(driver: str, devices: int, tests: list[str]) -> Json:
    selectors = [{"cel": {"expression": each}} for each in tests]
    exactly = {"deviceClassName": driver, "count": devices, "selectors": selectors}
    return {"devices": {"requests": [{"name": "main", "exactly": exactly}]}}


def allocation(driver: str, pool: str, devices: list[str]) -> Json:
    results = [{"request": "main", "driver": driver, "pool": pool, "device": d} for d in devices]
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}
    where = {"nodeSelector": {"nodeSelectorTerms": [on_node]}} if driver == GPUS else {}
    return {"devices": {"results": results}, **where}


def _pool(driver: str, name: str, specs: list[Json], *, all_nodes: bool = False) -> list[Json]:
    pool = {"name": name, "generation": 1, "resourceSliceCount": len(specs)}
    where: Json = {"allNodes": True} if all_nodes else {"nodeName": name}
    common = {"driver": driver, "pool": pool, **where}
    return [
        {"metadata": {"name": f"{name}-{at:03}"}, "spec": common | spec}
        for at, spec in enumerate(specs)
    ]


def _gpu(node: str, name: str, eighths: int) -> Json:
    kind = "whole" if eighths == _EIGHTHS else "part"
    return {
        "name": name,
        "attributes": {"type": {"string": kind}, "uuid": {"string": f"{node}-{name}"}},
        "capacity": {"memory": {"value": f"{GPU_MEMORY * eighths // _EIGHTHS}Mi"}},
    }


def _partitions(node: str, gpu: str) -> Iterator[Json]:
    for size in (8, 4, 2, 1):
        for first in range(0, _EIGHTHS, size):
            name = gpu if size == _EIGHTHS else f"{gpu}-{size}-{first}"
            consumed = {"counterSet": gpu, "counters": _counters(first, size)}
            yield _gpu(node, name, size) | {"consumesCounters": [consumed]}


def _counters(first: int, size: int) -> Json:
    return {f"memory-{at}": {"value": "1"} for at in range(first, first + size)}
