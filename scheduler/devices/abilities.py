"""What a `DeviceKind` may be able to do besides. The engine works without any of it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, runtime_checkable

from scheduler.devices.kind import PodShape


class Cordons(Protocol):
    @property
    def by_row(self) -> Mapping[int, Mapping[str, str]]:
        """For each node that has any, by device ID: `cordoned` or `quarantined`."""

    def lifted(self) -> AbstractContextManager[None]:
        """Meanwhile the kind counts those devices as usable. No pod may be placed."""


@runtime_checkable
class Cordoning(Protocol):
    """Single devices can be cordoned. A pending reason then says when one is in the way."""

    @property
    def cordons(self) -> Cordons: ...


@runtime_checkable
class Avoiding(Protocol):
    def assign_avoiding(
        self, failures: Mapping[str, int], shape: PodShape, request: Any, row: int, limit: int
    ) -> Sequence[Any]:
        """Like `assign`, but devices with fewer `failures`, which is by ID, come first."""
