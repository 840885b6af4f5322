"""Kubernetes' own rules for where a pod may go."""

from collections.abc import Iterable

from pyroclast.api.core import NAMESPACES
from scheduler.config.arguments import Arguments
from scheduler.devices.dra import queue_keys
from scheduler.devices.dra.kind import ClaimedDevices
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.predicates import resource_claims, volumes
from scheduler.plugins.predicates.domains import Domains
from scheduler.plugins.predicates.node_rules import NodeRules
from scheduler.plugins.predicates.pod_affinity import PodAffinityRules
from scheduler.plugins.predicates.pod_counts import PodCounts
from scheduler.plugins.predicates.ports import HostPorts
from scheduler.plugins.predicates.spread import SpreadRules, Tallies

_VOLCANO_TUNING = (
    "predicate.CacheEnable",
    "volumebinding.bindTimeoutSeconds",
    "volumebinding.shape",
    "volumebinding.weight",
    "dynamicresources.filterTimeoutSeconds",
)
_WITHOUT_EFFECT = {
    "predicate.GPUSharingEnable": "shared GPUs are set up in deviceshare",
    "predicate.GPUNumberEnable": "shared GPUs are set up in deviceshare",
    "predicate.ProportionalEnable": "use the argument proportional of resource-strategy-fit",
}


class Predicates(Plugin):
    """Enforces Kubernetes' rules for where a pod may go.

    Each argument turns one rule on or off.

    Arguments:
        predicate.NodeAffinityEnable: `nodeSelector` and required node affinity.
        predicate.TaintTolerationEnable: `NoSchedule` and `NoExecute` taints.
        predicate.NodePortsEnable: Host ports.
        predicate.PodAffinityEnable: Required pod affinity and anti-affinity.
        predicate.PodTopologySpreadEnable: `DoNotSchedule` spread constraints.
        predicate.VolumeBindingEnable: PVCs must be usable, and their volumes reachable from the
            node.
        predicate.VolumeZoneEnable: Volumes' zone and region labels.
        predicate.NodeVolumeLimitsEnable: Limits on attached volumes.
        predicate.DynamicResourceAllocationEnable: ResourceClaims. If it is off, pods that have one
            wait as `Unsupported`.
        predicate.GPUSharingEnable: No effect; use `deviceshare`.
        predicate.GPUNumberEnable: No effect; use `deviceshare`.
        predicate.ProportionalEnable: No effect; use `resource-strategy-fit`.
    """

    watches = (NAMESPACES, *volumes.KINDS, *resource_claims.KINDS)

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        _ignore_unused_arguments(arguments)

        def enabled(rule: str) -> bool:
            return arguments.flag(f"predicate.{rule}Enable", True)

        pod_counts, domains = PodCounts(cluster), Domains(cluster.nodes)
        nodes = NodeRules(
            cluster, affinity=enabled("NodeAffinity"), taints=enabled("TaintToleration")
        )
        self._parts: list[object] = [
            nodes,
            pod_counts,
            volumes.VolumeRules(
                cluster,
                domains,
                binding=enabled("VolumeBinding"),
                zones=enabled("VolumeZone"),
                limits=enabled("NodeVolumeLimits"),
            ),
        ]
        if enabled("NodePorts"):
            self._parts.append(HostPorts(cluster))
        if enabled("PodAffinity"):
            self._parts.append(PodAffinityRules(cluster, pod_counts, domains))
        if enabled("PodTopologySpread"):
            self._parts.append(SpreadRules(Tallies(cluster, pod_counts, domains)))
        if enabled("DynamicResourceAllocation"):
            devices = ClaimedDevices(cluster)
            cluster.whole_gpus.sources[devices] = devices.gpus
            cluster.queues.readers.append(queue_keys.as_charged)
            self._parts += devices, resource_claims.ClaimRules(cluster, devices, nodes)

    def parts(self) -> Iterable[object]:
        return self._parts


def _ignore_unused_arguments(arguments: Arguments) -> None:
    """Accept Volcano's arguments that have no effect here, and warn of those that are turned on."""
    # `predicate.resources` and its ratios belong to `predicate.ProportionalEnable`.
    ratios = (name for name in arguments.names() if name.startswith("predicate.resources"))
    arguments.ignore(*_VOLCANO_TUNING, *ratios)
    for name, instead in _WITHOUT_EFFECT.items():
        if arguments.flag(name, False):
            arguments.warn(name, f"has no effect: {instead}")
