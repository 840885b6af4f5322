"""The agent's memory and CPU on a real node that is full of pods, with every feature on."""

import argparse
import time
from pathlib import Path

from benchmarks.colocation.node import pod, real_node
from benchmarks.report import Report, positive, progress
from pyroclast.api import agent
from pyroclast.api.meta import Json
from sandbox.real.network import NODE_ADDRESS
from sandbox.real.settings import NODE_NAME

_BLOCKS = ("cpuThrottling", "cpuBurst", "cpuQos", "memoryQos", "memoryQosV2", "networkQos")
_IDLE = ["sh", "-c", f"ping -c 1 {NODE_ADDRESS}; sleep inf"]
_AT_ONCE = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pods", type=positive, default=110, help="with the agent's own")
    parser.add_argument("--seconds", type=positive, default=120, help="how long to measure")


def run(options: argparse.Namespace) -> Report:
    pods = [_pod(number) for number in range(options.pods - 1)]
    blocks = {f"{name}Config": {"enable": True} for name in _BLOCKS}
    with real_node() as node, node.agent(blocks) as own:
        node.kubectl("annotate", "node", NODE_NAME, "volcano.sh/network-bandwidth-rate=1000")
        (group,) = node.groups("cpuacct", f"pod{own.metadata.uid}")
        for start in range(0, len(pods), _AT_ONCE):
            node.apply(*pods[start : start + _AT_ONCE])
            node.await_ready(min(start + _AT_ONCE, len(pods)))
        progress(f"measuring for {options.seconds} s")
        before = int((group / "cpuacct.usage").read_text())
        time.sleep(options.seconds)
        used = (int((group / "cpuacct.usage").read_text()) - before) / 1e9
        figures = {
            "peak_megabytes": round(max(map(_peak_megabytes, _processes(group))), 1),
            "percent_of_a_core": round(100 * used / options.seconds, 2),
            "pods": len(node.ready()) + 1,
            "in_force": " ".join(node.in_force()),
        }
    return Report(figures | {"seconds": options.seconds})


def _pod(number: int) -> Json:
    """Every other one is offline, and the rest burst."""
    if number % 2:
        limits = {agent.BATCH_CPU: "500", agent.BATCH_MEMORY: "32Mi"}
        return pod(f"pod-{number}", "BE", _IDLE, requests={agent.BATCH_CPU: "1"}, limits=limits)
    made = pod(f"pod-{number}", "LS", _IDLE, requests={"cpu": "5m"}, limits={"cpu": "1"})
    made["metadata"]["annotations"][agent.ENABLE_BURST] = "true"
    return made


def _processes(group: Path) -> list[int]:
    return [int(pid) for file in group.glob("*/cgroup.procs") for pid in file.read_text().split()]


def _peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
