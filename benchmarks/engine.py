"""What a placement and a reclaim cost the engine alone, on a small cluster and a large one."""

import argparse
import random
import statistics
from collections import Counter
from typing import NamedTuple

import yaml

from benchmarks import work
from benchmarks.bench import Bench
from benchmarks.report import BenchmarkError, Report, positive, progress
from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.process.runtime import collect_seldom
from sandbox.nodes import builder
from scheduler.config.parsing import default_text

_CARDS = 8
_CARD_MEMORY = 16384
_PODS_PER_NODE = 20
_GANG = 10
_SHAPES = 200
_LARGE_GANG = 64


class _Costs(NamedTuple):
    """In seconds of the process's own CPU time."""

    placement: float
    large_gang: float
    reclaim: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes", type=positive, nargs="+", default=[500, 5000], help="the sizes to compare"
    )
    parser.add_argument("--queues", type=positive, default=500, help="how many share the pods")
    parser.add_argument("--runs", type=positive, default=3, help="report the median of so many")


def run(options: argparse.Namespace) -> Report:
    collect_seldom()
    sizes = sorted(set(options.nodes))
    results = [_result(size, options.queues, options.runs) for size in sizes]
    smallest, largest = results[0], results[-1]
    figures = {
        "placements_per_second": largest["placements_per_second"],
        "cost_growth": round(largest["placement_us"] / smallest["placement_us"], 2),
        "reclaim_ratio": round(largest["reclaim_ms"] / largest["large_gang_ms"], 2),
        "queues": options.queues,
        "runs": options.runs,
    }
    return Report(figures, results)


def placement_seconds() -> float:
    """What a placement costs on a small cluster: a unit for figures that holds on any machine."""
    progress("the cost of a placement")
    nodes = queues = 200
    return statistics.median(
        _placement(_cluster(nodes, queues), nodes, queues, seed) for seed in range(3)
    )


def _result(nodes: int, queues: int, runs: int) -> Json:
    found = []
    for seed in range(runs):
        progress(f"{nodes} nodes, run {seed + 1} of {runs}")
        found.append(_one_run(nodes, queues, seed))
    costs = _Costs(*map(statistics.median, zip(*found, strict=True)))
    return {
        "nodes": nodes,
        "pods": nodes * _PODS_PER_NODE,
        "placements_per_second": round(1 / costs.placement),
        "placement_us": round(costs.placement * 1e6, 1),
        "large_gang_ms": round(costs.large_gang * 1e3, 2),
        "reclaim_ms": round(costs.reclaim * 1e3, 2),
    }


def _one_run(nodes: int, queues: int, seed: int) -> _Costs:
    """Fill the cluster from a backlog, place a large gang, fill the rest, and reclaim for one."""
    bench = _cluster(nodes, queues)
    placement = _placement(bench, nodes, queues, seed)

    whole = _template(1000, _CARD_MEMORY)
    large_gang = _cost(bench, [bench.gang("large", _LARGE_GANG, whole, queue="large")])
    _fill_up(bench)
    reclaim = _cost(bench, [bench.gang("owed", _LARGE_GANG, whole, queue="owed")])
    if not bench.evictions:
        raise BenchmarkError("the last gang started without evicting anything")
    return _Costs(placement, large_gang, reclaim)


def _placement(bench: Bench, nodes: int, queues: int, seed: int) -> float:
    chance = random.Random(seed)
    shapes = [_shape(index) for index in range(_SHAPES)]
    backlog = [
        bench.gang(f"gang-{at}", _GANG, chance.choice(shapes), queue=f"queue-{at % queues}")
        for at in range(nodes * _PODS_PER_NODE // _GANG)
    ]
    return _cost(bench, backlog) / (nodes * _PODS_PER_NODE)


def _fill_up(bench: Bench) -> None:
    """Leave no card any room, so that all queues together want more than there is."""
    rooms = bench.engine.cluster.cards.room
    for room, count in sorted(Counter(rooms[rooms > 0].tolist()).items(), reverse=True):
        filler = _template(0, room)  # a node with room on a card may have no CPU left
        _cost(bench, [bench.gang(f"filler-{room}-{at}", 1, filler) for at in range(count)])


def _cost(bench: Bench, gangs: list[tuple[PodGroup, list[Pod]]]) -> float:
    """Only `step` is timed: the cost of taking in objects falls on whoever watches them."""
    for gang in gangs:
        bench.submit(*gang)
    before = bench.stepping
    started, wanted = len(bench.settle()), sum(len(pods) for _, pods in gangs)
    if started != wanted:
        first = gangs[0][0].metadata.name
        raise BenchmarkError(f"only {started} of {wanted} pods were placed, from {first} on")
    return bench.stepping - before


def _cluster(nodes: int, queues: int) -> Bench:
    top = yaml.safe_load(default_text())
    top["actions"] += ", reclaim"
    bench = Bench(yaml.safe_dump(top))
    for at in range(queues):
        bench.add_queue(f"queue-{at}")
    for name in ("large", "owed"):
        bench.add_queue(name, weight=queues)
    for at in range(nodes):
        node = builder.node(
            f"node-{at}",
            cpu=128,
            memory="1Ti",
            cards=_CARDS,
            card_memory=_CARD_MEMORY,
            card_slots=16,
        )
        bench.add(NODES, node)
    return bench


def _shape(index: int) -> Json:
    """From a sixteenth to a half of a card, each with its own amount of CPU and memory."""
    sixteenths = (1, 2, 2, 3, 4, 4, 5, 6, 8, 8)[index % 10]
    return _template(500 + 20 * index, _CARD_MEMORY * sixteenths // 16)


def _template(cpu_milli: int, card_memory: int) -> Json:
    host = {"cpu": f"{cpu_milli}m", "memory": f"{4 * cpu_milli}Mi"}
    return work.template({**host, names.VGPU_NUMBER: 1, names.VGPU_MEMORY: card_memory})
