"""The command line. A benchmark is a module with `add_arguments` and `run`, listed here."""

import argparse
import sys
from collections.abc import Sequence
from typing import Protocol

from benchmarks import (
    admission,
    arrays,
    backlog,
    binds,
    drain,
    engine,
    jobs,
    latency,
    packing,
    scale,
)
from benchmarks.busy import in_engine, on_sandbox, questions
from benchmarks.colocation import cost, service
from benchmarks.report import BenchmarkError, Report
from benchmarks.sharing import on_sandbox as sharing_on_sandbox
from benchmarks.sharing import simulated
from pyroclast.kube.errors import KubeError
from sandbox.errors import SandboxError

_INTERRUPTED = 130


class Benchmark(Protocol):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> Report: ...


BENCHMARKS: dict[str, Benchmark] = {
    "binds": binds,
    "jobs": jobs,
    "arrays": arrays,
    "latency": latency,
    "engine": engine,
    "backlog": backlog,
    "scale": scale,
    "busy": in_engine,
    "busy-live": on_sandbox,
    "questions": questions,
    "sharing": simulated,
    "sharing-live": sharing_on_sandbox,
    "admission": admission,
    "drain": drain,
    "packing": packing,
    "colocation": service,
    "colocation-cost": cost,
}


def main(args: Sequence[str]) -> int:
    """The exit code. Only the report goes to standard output."""
    options = _parser().parse_args(args)
    try:
        report = BENCHMARKS[options.name].run(options)
    except (BenchmarkError, KubeError, SandboxError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    print(report.as_json(options.name) if options.json else report.as_text())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks")
    names = parser.add_subparsers(dest="name", metavar="NAME", required=True)
    for name, benchmark in BENCHMARKS.items():
        summary = (benchmark.__doc__ or "").partition("\n")[0]
        own = names.add_parser(
            name,
            help=summary,
            description=summary,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        own.add_argument("--json", action="store_true", help="print the report as JSON")
        benchmark.add_arguments(own)
    return parser
