"""What a run cost, as the kernel and the API server count it."""

import time
from collections import Counter
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.report import BenchmarkError
from pyroclast.kube import calls
from sandbox.folder import Sandbox
from sandbox.process import Process

_REQUESTS = "apiserver_request_total"
_READS = ("GET", "LIST", "WATCH", "CONNECT")
_PATIENCE = 1800


def peak_megabytes(process: Process) -> float:
    """The peak resident memory of the process, plus that of each child."""
    parent = psutil.Process(process.record.pid)
    statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in (parent, *parent.children()))
    return sum(int(each.partition("VmHWM:")[2].split()[0]) for each in statuses) * 1024 / 1e6


def cpu_seconds(process: Process) -> float:
    times = psutil.Process(process.record.pid).cpu_times()
    return times.user + times.system


def writes(sandbox: Sandbox) -> Counter[str]:
    """Every client's write requests so far, refused ones too, by resource. Leases are left out."""
    return writes_in(sandbox.client.send(calls.Call("GET", "/metrics")).decode())


def writes_in(metrics: str) -> Counter[str]:
    lines = "\n".join(line for line in metrics.splitlines() if line.startswith(_REQUESTS + "{"))
    counts: Counter[str] = Counter()
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            labels = sample.labels
            if labels["verb"] not in _READS and labels["resource"] not in ("leases", ""):
                name = f"{labels['resource']}/{labels['subresource']}".rstrip("/")
                counts[name] += int(sample.value)
    return counts


def writes_at_rest(sandbox: Sandbox, quiet: float = 3) -> Counter[str]:
    """The same, once there have been none for `quiet` seconds, so that late ones count too."""
    deadline, before = time.monotonic() + _PATIENCE, writes(sandbox)
    while time.monotonic() < deadline:
        time.sleep(quiet)
        if (now := writes(sandbox)) == before:
            return now
        before = now
    raise BenchmarkError(f"the cluster was still being written to after {_PATIENCE} s")
