"""Measures what the node's pods use."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from colocation.host.cgroups import Tree
from colocation.options import AgentOptions
from colocation.plan.usage import Usage
from colocation.pods import ALL_PODS, BEST_EFFORT, Group, PodInfo
from pyroclast.api.meta import Model
from pyroclast.api.quantity import Amounts

_SYSTEM = Group("system")
"""Stands for the whole node among the CPU counters."""


class _CpuManager(Model):
    policy_name: str = "none"


class Meter:
    """CPU use is the mean since the last sample, and 0 for a group that was not in that one."""

    def __init__(
        self, tree: Tree, options: AgentOptions, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._tree, self._options, self._clock = tree, options, clock
        self._counters: dict[Group, float] = {}
        self._read_at = clock()
        self._exclusive_cpus = False
        with suppress(FileNotFoundError, msgspec.DecodeError):
            state = msgspec.json.decode(options.cpu_manager_state.read_bytes(), type=_CpuManager)
            self._exclusive_cpus = state.policy_name not in ("", "none")

    def sample(self, pods: Sequence[PodInfo], allocatable: Amounts) -> Usage:
        offline = [pod.group for pod in pods if pod.offline]
        pinned = {
            pod.group: pod.request.get("cpu", 0)
            for pod in pods
            if self._exclusive_cpus and not pod.offline and not pod.group.qos_class
        }
        whole = _SYSTEM if self._options.include_system_usage else ALL_PODS
        cpu = self._millicores([whole, BEST_EFFORT, *offline, *pinned])
        total = {"cpu": cpu[whole], "memory": self._working_set(whole)}
        others = sum(cpu[group] for group in (*offline, *pinned))
        online = {
            "cpu": max(0, total["cpu"] - others) + sum(pinned.values()),
            "memory": max(0, total["memory"] - sum(map(self._working_set, offline))),
        }
        return Usage(allocatable, total, online, cpu[BEST_EFFORT])

    def _millicores(self, groups: Sequence[Group]) -> dict[Group, int]:
        before, since = self._counters, self._read_at
        self._read_at = self._clock()
        now = {each: used for each in groups if (used := self._cpu_seconds(each)) is not None}
        self._counters = now
        return dict.fromkeys(groups, 0) | {
            each: max(0, round(1000 * (now[each] - before[each]) / (self._read_at - since)))
            for each in now.keys() & before.keys()
        }

    def _cpu_seconds(self, group: Group) -> float | None:
        if group is _SYSTEM:
            ticks = Path("/proc/stat").read_text().split(maxsplit=8)[1:8]
            user, nice, system, _, _, irq, softirq = map(int, ticks)
            return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
        if self._tree.v2:
            text = self._tree.read(group, "cpu.stat")
            return _field(text, "usage_usec") / 1e6 if text else None
        text = self._tree.read(group, "cpuacct.usage")
        return int(text) / 1e9 if text else None

    def _working_set(self, group: Group) -> int:
        """As kubelet counts it: all that is charged, less the page cache that is not in use."""
        if group is _SYSTEM:
            text = Path("/proc/meminfo").read_text()
            return 1024 * (_field(text, "MemTotal:") - _field(text, "MemAvailable:"))
        v2 = self._tree.v2
        used = self._tree.read(group, "memory.current" if v2 else "memory.usage_in_bytes")
        stat = self._tree.read(group, "memory.stat") or ""
        return max(
            0, int(used or 0) - _field(stat, "inactive_file" if v2 else "total_inactive_file")
        )


def _field(text: str, name: str) -> int:
    """The number on the line that starts with `name`."""
    rest = f"\n{text}".partition(f"\n{name} ")[2]
    return int(rest.split(maxsplit=1)[0]) if rest else 0
