"""For a `DeviceKind` whose devices can be GPUs that `pyroclast run --gpus` should find."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from pyroclast.api.gpu_pools import GpuPool


@runtime_checkable
class ListingGpus(Protocol):
    def gpu_pools(self, row: int) -> Iterable[GpuPool]: ...
