"""What this kind reads of the engine's `Cluster`, which it may not import."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, Protocol

from pyroclast.api.core import Node
from pyroclast.api.meta import Resource, T
from scheduler.arrays import Ints


class NodeRows(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    @property
    def objects(self) -> Sequence[Node | None]: ...

    @property
    def free(self) -> Mapping[str, Ints]: ...

    def touch(self, row: int | slice) -> None: ...


class Pacer(Protocol):
    def spend(self, work: float, /) -> None: ...


class Host(Protocol):
    @property
    def now(self) -> float: ...

    @property
    def nodes(self) -> NodeRows: ...

    @property
    def pacer(self) -> Pacer: ...

    @property
    def unserved(self) -> Container[Resource[Any]]: ...

    def objects(self, resource: Resource[T]) -> dict[str, T]: ...

    def devices_due(self, when: float) -> None: ...
