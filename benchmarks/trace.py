"""Node and pod lists in the columns of Alibaba's `cluster-trace-gpu-v2023`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.report import BenchmarkError
from pyroclast.gpus.annotations import MOST_GPUS
from simulator.input.tables import Row, TableError, read_table

WHOLE = 1000
"""A card, in the trace's thousandths."""
_Item = TypeVar("_Item")


class TraceNode(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int
    model: str


class TracePod(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int
    share: int
    """Of each card, in thousandths."""
    models: tuple[str, ...]
    """Those that it may use. Empty for any."""

    @property
    def demand(self) -> int:
        return self.cards * self.share


def read_nodes(path: Path) -> list[TraceNode]:
    nodes = read_rows(path, ("cpu_milli", "memory_mib", "gpu"), _node)
    if not any(node.cards for node in nodes):
        raise BenchmarkError(f"{path}: no node has a GPU")
    return nodes


def read_pods(path: Path) -> list[TracePod]:
    pods = read_rows(path, ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"), _pod)
    if not any(pod.demand for pod in pods):
        raise BenchmarkError(f"{path}: no pod asks for a GPU")
    return pods


def read_rows(path: Path, columns: tuple[str, ...], item: Callable[[Row], _Item]) -> list[_Item]:
    try:
        return [item(row) for row in read_table(path.read_bytes(), columns).rows]
    except OSError as error:
        raise BenchmarkError(f"cannot read {path}: {error.strerror}") from None
    except TableError as error:
        raise BenchmarkError(f"{path}: {error}") from None


def _node(row: Row) -> TraceNode:
    cards = row.integer("gpu", 0)
    if cards > MOST_GPUS:
        raise row.error("gpu", f"is more than the {MOST_GPUS} cards that a node can have")
    model = row.text("model").upper() if row.has("model") else ""
    return TraceNode(row.integer("cpu_milli"), row.integer("memory_mib"), cards, model)


def _pod(row: Row) -> TracePod:
    cards = row.integer("num_gpu", 0)
    share = row.integer("gpu_milli", None if cards else 0)
    if cards and not 0 < share <= WHOLE:
        raise row.error("gpu_milli", f"must be from 1 to {WHOLE}, the thousandths of each card")
    if share and not cards:
        raise row.error("num_gpu", f"gives no card, but gpu_milli is {share}")
    listed = row.text("gpu_spec").upper().split("|") if row.has("gpu_spec") else []
    models = tuple(sorted({each.strip() for each in listed} - {""}))
    return TracePod(row.integer("cpu_milli"), row.integer("memory_mib"), cards, share, models)
