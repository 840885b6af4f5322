"""A service's latency beside a CPU-bound Job on a real node, with and without an agent."""

import argparse
import contextlib
import json
import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import contenders
from benchmarks.colocation import traffic
from benchmarks.colocation.node import RealNode, add_programs, pod, real_node
from benchmarks.contenders import Contender, Figures
from benchmarks.report import BenchmarkError, Report, positive
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json

_PROGRAM = [sys.executable, "-m", traffic.__name__]
_NO_EVICTION: Json = {"evictingConfig": {"evictingCPUHighWatermark": 101}}
"""The node is meant to be full, and at the default watermark the Job would be evicted."""
_CPU_QOS = _NO_EVICTION | {"cpuQosConfig": {"enable": True}}
_ALONE, _NO_AGENT, _VOLCANO = "alone", "no-agent", "volcano"
_OURS, _OURS_WITH_QOS = "pyroclast", "pyroclast-cpuqos"
_AGENTS = {_OURS: _NO_EVICTION, _OURS_WITH_QOS: _CPU_QOS, _VOLCANO: _CPU_QOS}


class _Case(Contender):
    def __init__(self, name: str) -> None:
        self.name = name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=positive, default=3, help="report the median of so many")
    parser.add_argument("--seconds", type=positive, default=10, help="the length of a run")
    parser.add_argument("--rate", type=positive, default=200, help="requests a second")
    parser.add_argument(
        "--request", type=positive, metavar="MILLICORES", help="of ordinary CPU, for each batch pod"
    )
    parser.add_argument("--volcano", type=Path, metavar="FOLDER", help="also run its vc-agent")


def run(options: argparse.Namespace) -> Report:
    names = [_ALONE, _NO_AGENT, _OURS, _OURS_WITH_QOS]
    if options.volcano:
        if not (options.volcano / "vc-agent").is_file():
            raise BenchmarkError(f"{options.volcano} has no vc-agent")
        names.append(_VOLCANO)
    with real_node() as node:
        online = [pod("service", "LS", _PROGRAM, requests={"cpu": "500m"})]
        online.append(pod("client", "LS", ["sleep", "inf"], requests={"cpu": "250m"}))
        for each in online:
            add_programs(each["spec"])
        node.apply(*online)
        node.await_ready(len(online))
        cases = [_Case(name) for name in names]
        results = contenders.compare(cases, options.runs, lambda c: _one_run(node, c.name, options))
    over_alone = {name: row["p99_ms"] / results[_ALONE]["p99_ms"] for name, row in results.items()}
    figures = {
        "p99_over_alone": round(over_alone[_OURS], 3),
        "p99_over_alone_with_cpuqos": round(over_alone[_OURS_WITH_QOS], 3),
        "cpu_percent": results[_OURS]["cpu_percent"],
        **{name: getattr(options, name) for name in ("request", "rate", "seconds", "runs")},
    }
    return Report(figures, [*results.values()])


def _one_run(node: RealNode, name: str, options: argparse.Namespace) -> Figures:
    with contextlib.ExitStack() as running:
        if name in _AGENTS:
            program = options.volcano.resolve() / "vc-agent" if name == _VOLCANO else None
            running.enter_context(node.agent(_AGENTS[name], program))
        if name != _ALONE:
            running.enter_context(_batch_job(node, options.request))
        address = next(p.status.pod_ip for p in node.ready() if p.metadata.name == "service")
        ask = ["exec", "client", "--", *_PROGRAM, address, str(options.rate)]
        node.kubectl(*ask, "2")  # until the start of the pods is over
        psutil.cpu_percent()
        latencies = json.loads(node.kubectl(*ask, str(options.seconds)))
        cpu = psutil.cpu_percent()
    cuts = statistics.quantiles(latencies, n=100)
    return {"p99_ms": 1000 * cuts[98], "p50_ms": 1000 * cuts[49], "cpu_percent": cpu}


@contextlib.contextmanager
def _batch_job(node: RealNode, millicores: int | None) -> Iterator[None]:
    """A pod for each core, each with two busy loops."""
    requests: Json = {"cpu": f"{millicores}m"} if millicores else {}
    spin = "while :; do :; done"
    made = pod("", "BE", ["sh", "-c", f"{spin} & {spin}"], requests=requests)
    template = {"metadata": {"annotations": made["metadata"]["annotations"]}, "spec": made["spec"]}
    online, replicas = len(node.ready()), os.cpu_count() or 1
    spec = {"tasks": [{"name": "spin", "replicas": replicas, "template": template}]}
    body = {"metadata": {"namespace": "default", "name": "batch"}, "spec": spec}
    job = node.sandbox.client.create(JOBS, body)
    node.await_ready(online + replicas)
    uids = [each.metadata.uid for each in node.ready() if each.metadata.controller]
    yield
    if not {each.metadata.uid for each in node.ready()}.issuperset(uids):
        raise BenchmarkError("the Job lost a pod during the run")
    node.sandbox.client.delete(JOBS, job)
    node.until("end the Job", lambda: not any(node.groups("cpu", f"pod{u}/*/") for u in uids))
