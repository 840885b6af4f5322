"""Which features are in force on a node, and why each of the others is not."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from colocation.config import Config
from colocation.options import Feature
from colocation.plan import bandwidth
from pyroclast.api import agent
from pyroclast.api.booleans import parse_bool
from pyroclast.api.meta import ObjectMeta

ON, OFF, UNAVAILABLE, STOPPING = "on", "off", "unavailable", "stopping"
_NEED_OVERSUBSCRIPTION = (Feature.OVERSUBSCRIPTION, Feature.EVICTION, Feature.CPU_THROTTLE)


class Kernel(NamedTuple):
    v2: bool
    files: frozenset[str]
    """The files that a pod's control group has."""
    network_fault: str = ""
    """Why traffic cannot be shaped, if it cannot."""


class State(NamedTuple):
    word: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.word}: {self.detail}" if self.detail else self.word


def states(
    supported: Collection[Feature], config: Config | None, node: ObjectMeta, kernel: Kernel
) -> dict[Feature, State]:
    return {
        feature: State(OFF, why)
        if (why := _why_off(feature, supported, config, node.labels))
        else _means(feature, node, kernel)
        for feature in Feature
    }


def left_in_force(annotations: Mapping[str, str]) -> set[Feature]:
    """The features whose settings an earlier run of the agent may have left on this node."""
    reported: dict[str, str] = {}
    with suppress(msgspec.DecodeError):
        reported = msgspec.json.decode(annotations.get(agent.FEATURES, "{}"), type=dict[str, str])
    return {each for each in Feature if reported.get(each, "").startswith((ON, STOPPING))}


def _why_off(
    feature: Feature, supported: Collection[Feature], config: Config | None, labels: dict[str, str]
) -> str:
    if feature not in supported:
        return "not in --supported-features"
    if feature is Feature.RESOURCES:
        return ""
    if config is None:
        return "there is no valid configuration"
    switches = {
        Feature.OVERSUBSCRIPTION: config.over_subscription_config.enable,
        Feature.CPU_THROTTLE: config.cpu_throttling_config.enable,
        Feature.CPU_BURST: config.cpu_burst_config.enable,
        Feature.CPU_QOS: config.cpu_qos_config.enable,
        Feature.MEMORY_QOS: config.memory_qos_config.enable,
        Feature.MEMORY_QOS_V2: config.memory_qos_v2_config.enable,
        Feature.NETWORK_QOS: config.network_qos_config.enable,
    }
    if not switches.get(feature, True):
        return "not enabled in the configuration"
    wanted = [agent.OVERSUBSCRIPTION]
    wanted += [] if feature in _NEED_OVERSUBSCRIPTION else [agent.COLOCATION]
    if any(parse_bool(labels.get(each, "")) for each in wanted):
        return ""
    return f"the node has no label {' or '.join(f'{each}=true' for each in wanted)}"


def _means(feature: Feature, node: ObjectMeta, kernel: Kernel) -> State:
    """How an enabled feature works on this node, if it can."""
    if feature is Feature.NETWORK_QOS:
        fault = kernel.network_fault if bandwidth.link_rate(node) else bandwidth.NO_RATE
        return State(UNAVAILABLE, fault) if fault else State(ON, "tc")
    quota = "cpu.max" if kernel.v2 else "cpu.cfs_quota_us"
    choices = {
        Feature.CPU_THROTTLE: [quota],
        Feature.CPU_BURST: ["cpu.max.burst" if kernel.v2 else "cpu.cfs_burst_us"],
        Feature.CPU_QOS: ["cpu.qos_level", "cpu.idle"],
        Feature.MEMORY_QOS: ["memory.qos_level", "memory.high"],
        Feature.MEMORY_QOS_V2: ["memory.high"],
    }.get(feature)
    if choices is None:
        return State(ON)
    if found := next((each for each in choices if each in kernel.files), None):
        return State(ON, found)
    version = "v2" if kernel.v2 else "v1"
    return State(UNAVAILABLE, f"this kernel's cgroup {version} has no {' or '.join(choices)}")
