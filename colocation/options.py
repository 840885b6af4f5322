"""The agent's flags."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pyroclast.api import agent, names
from pyroclast.spelling import did_you_mean


class Feature(StrEnum):
    OVERSUBSCRIPTION = "OverSubscription"
    EVICTION = "Eviction"
    RESOURCES = "Resources"
    CPU_THROTTLE = "CPUThrottle"
    CPU_BURST = "CPUBurst"
    CPU_QOS = "CPUQoS"
    MEMORY_QOS = "MemoryQoS"
    MEMORY_QOS_V2 = "MemoryQoSV2"
    NETWORK_QOS = "NetworkQoS"


class Driver(StrEnum):
    CGROUPFS = "cgroupfs"
    SYSTEMD = "systemd"


def supported_features(text: str) -> frozenset[Feature]:
    """Names with commas between. `*` is all of them, and `-name` leaves one out."""
    words = [word.strip() for word in text.split(",") if word.strip()]
    known = [each.value for each in Feature]
    for word in words:
        if word != "*" and (name := word.removeprefix("-")) not in known:
            raise ValueError(f"there is no feature {name!r}{did_you_mean(name, known)}")
    return frozenset(
        each for each in Feature if f"-{each}" not in words and (each in words or "*" in words)
    )


@dataclass(frozen=True)
class AgentOptions:
    node: str
    pod: str = ""
    """The agent's own pod, which gets its events."""
    namespace: str = names.SYSTEM_NAMESPACE
    supported: frozenset[Feature] = supported_features(agent.DEFAULT_FEATURES)
    ratio: int = 60
    """The percentage of what is idle that is offered to offline pods."""
    include_system_usage: bool = False
    batch_cpu: str = agent.BATCH_CPU
    batch_memory: str = agent.BATCH_MEMORY
    sys_fs: Path = Path(agent.SYS_FS)
    kube_cgroup_root: str = ""
    driver: Driver | None = None
    cpu_manager_state: Path = Path(agent.CPU_MANAGER_STATE)
    period: float = 10
    """Seconds between samples."""

    @property
    def batch(self) -> dict[str, str]:
        """The batch resource that stands for each of `cpu` and `memory`."""
        return {"cpu": self.batch_cpu, "memory": self.batch_memory}
