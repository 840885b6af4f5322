"""The conditions that hold under every configuration: a node has the resources and the devices."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from pyroclast.api import wording
from scheduler.arrays import Rows
from scheduler.devices.abilities import Avoiding
from scheduler.devices.kind import Assignments
from scheduler.engine.protocols import Check
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.shapes import Shape


class Fit:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def check_shape(self, shape: Shape, rows: Rows) -> Iterator[Check]:
        for kind, request in shape.devices.items():
            yield from map(Check._make, kind.check(request, rows))
        for resource, value in shape.request.items():
            if (free := self._nodes.free.get(resource)) is None:
                yield Check(f"without {resource}", self._nodes.present[rows] & False, fixed=True)
            else:
                yield Check(_too_little(resource), free[rows] >= value)

    def fits(self, shape: Shape, row: int) -> bool:
        """Whether one node passes all of `check_shape`."""
        free = self._nodes.free
        for resource, value in shape.request.items():
            if resource not in free or free[resource].item(row) < value:
                return False
        for kind, request in shape.devices.items():  # noqa: SIM110 (`all` is slower)
            if not kind.fits(request, row):
                return False
        return True

    def assignments(
        self, shape: Shape, row: int, limit: int = 1, failures: Mapping[str, int] | None = None
    ) -> list[Assignments]:
        """Up to `limit` different ways to give the pod all its devices on a node, best first.

        Devices with `failures`, which is by ID, come last.
        """
        found: list[Assignments] = [()]
        for kind, request in shape.devices.items():
            if failures and isinstance(kind, Avoiding):
                ways = kind.assign_avoiding(failures, shape, request, row, limit)
            else:
                ways = kind.assign(shape, request, row, limit)
            earlier, found = found, []
            for others in earlier:
                for way in ways:
                    found.append((*others, (kind, way)) if way else others)
            del found[limit:]
        return found


@lru_cache(maxsize=1024)
def _too_little(resource: str) -> str:
    return "at the limit of pods" if resource == "pods" else f"short of {wording.noun(resource)}"
