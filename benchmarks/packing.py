"""How much of a cluster's GPU each card policy can allocate, on a trace.

The experiment is that of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). Every run has
a new engine, which sees each pod only when its turn comes.
"""

import argparse
import os
import random
import statistics
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import yaml

from benchmarks import trace, work
from benchmarks.audit import CardAudit
from benchmarks.bench import Bench
from benchmarks.report import Report, positive, progress
from benchmarks.trace import WHOLE, TraceNode, TracePod
from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.meta import Json
from pyroclast.gpus.annotations import USE_MODELS
from sandbox.nodes import builder
from scheduler.config.parsing import default_text

DEFAULT = "default"
POLICIES = (DEFAULT, "binpack", "spread")
_DEMAND_PERCENT = 130
_NO_LIMIT = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nodes", type=Path, required=True, metavar="CSV", help="the node list")
    parser.add_argument("--pods", type=Path, required=True, metavar="CSV", help="the pod list")
    parser.add_argument("--seeds", type=positive, default=10, help="how many orders to try")
    parser.add_argument(
        "--policy", choices=POLICIES, action="append", help="run only this one; may be repeated"
    )
    parser.add_argument(
        "--workers", type=positive, default=os.cpu_count(), help="how many runs at once"
    )


def run(options: argparse.Namespace) -> Report:
    nodes, pods = trace.read_nodes(options.nodes), trace.read_pods(options.pods)
    policies = list(dict.fromkeys(options.policy or POLICIES))
    runs = [(policy, seed) for policy in policies for seed in range(options.seeds)]
    one = partial(_one_run, nodes, pods)
    if options.workers == 1:
        found = _gather(runs, map(one, runs))
    else:
        with ProcessPoolExecutor(options.workers) as pool:
            found = _gather(runs, pool.map(one, runs))
    results = {policy: _summary(policy, percents) for policy, percents in found.items()}
    headline = results.get(DEFAULT, results[policies[0]])
    figures = {
        "allocated_percent": headline["allocated_percent"],
        "policy": headline["policy"],
        "seeds": options.seeds,
        "nodes": len(nodes),
        "cards": sum(node.cards for node in nodes),
        "pods": len(pods),
    }
    return Report(figures, list(results.values()))


def arrivals(pods: Sequence[TracePod], capacity: int, seed: int) -> list[TracePod]:
    """The pods shuffled, then draws from them until the next would pass 130% of capacity."""
    chance = random.Random(seed)
    order = chance.sample(pods, len(pods))
    demand = sum(pod.demand for pod in order)
    while (demand := demand + (pod := chance.choice(pods)).demand) * 100 <= (
        capacity * _DEMAND_PERCENT
    ):
        order.append(pod)
    return order


def allocated(nodes: Sequence[TraceNode], order: Iterable[TracePod], policy: str) -> int:
    """The thousandths of cards that are taken once each pod has been placed or dropped."""
    bench, audit = Bench(_configuration(policy)), CardAudit(WHOLE)
    for index, node in enumerate(nodes):
        bench.add(NODES, _node(f"node-{index}", node))
    dropped: set[TracePod] = set()
    for index, pod in enumerate(order):
        gang = bench.gang(f"pod-{index}", 1, _template(pod))
        bench.submit(*gang)
        # Nothing leaves, so the like of a dropped pod cannot fit either. The engine still sees it.
        if pod not in dropped and (started := bench.settle()):
            audit.start(started[0], pod.cards, pod.share)
        else:
            bench.withdraw(*gang)
            dropped.add(pod)
    return audit.used.total()


def _one_run(nodes: list[TraceNode], pods: list[TracePod], which: tuple[str, int]) -> float:
    policy, seed = which
    capacity = WHOLE * sum(node.cards for node in nodes)
    return 100 * allocated(nodes, arrivals(pods, capacity, seed), policy) / capacity


def _gather(runs: list[tuple[str, int]], percents: Iterable[float]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for (policy, seed), percent in zip(runs, percents, strict=True):
        progress(f"{policy}, seed {seed}: {percent:.2f}%")
        found.setdefault(policy, []).append(percent)
    return found


def _summary(policy: str, percents: list[float]) -> Json:
    return {
        "policy": policy,
        "allocated_percent": round(statistics.fmean(percents), 2),
        "lowest": round(min(percents), 2),
        "highest": round(max(percents), 2),
        "by_seed": [round(each, 2) for each in percents],
    }


def _configuration(policy: str) -> str:
    if policy == DEFAULT:
        return default_text()
    top = yaml.safe_load(default_text())
    for plugin in (plugin for tier in top["tiers"] for plugin in tier["plugins"]):
        if plugin["name"] == "deviceshare":
            plugin.setdefault("arguments", {})["deviceshare.SchedulePolicy"] = policy
    return yaml.safe_dump(top)


def _node(name: str, node: TraceNode) -> Json:
    """The experiment limits neither the pods on a node nor those on a card."""
    return builder.node(
        name,
        cpu=f"{node.cpu_milli}m",
        memory=f"{node.memory_mib}Mi",
        pods=_NO_LIMIT,
        cards=node.cards,
        card_memory=WHOLE,
        card_slots=WHOLE,
        card_type=_card_type(node.model),
    )


@cache
def _template(pod: TracePod) -> Json:
    limits: Json = {"cpu": f"{pod.cpu_milli}m", "memory": f"{pod.memory_mib}Mi"}
    if not pod.cards:
        return work.template(limits)
    limits |= {names.VGPU_NUMBER: pod.cards, names.VGPU_MEMORY: pod.share}
    return work.template(limits, {USE_MODELS: ",".join(map(_card_type, pod.models))})


def _card_type(model: str) -> str:
    """Types match by substring and cannot hold a comma, while an A10 must not pass for an A100."""
    return f"<{model.encode().hex()}>"
