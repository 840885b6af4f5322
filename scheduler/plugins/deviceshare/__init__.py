"""Shared GPUs: brings their `DeviceKind`, and the policy that chooses among GPUs."""

from collections.abc import Iterable, Iterator

from pyroclast.gpus.annotations import Assignment
from scheduler.config.arguments import Arguments
from scheduler.config.problems import Effect
from scheduler.devices.kind import DeviceKind
from scheduler.devices.vgpu.kind import SharedGpus
from scheduler.devices.vgpu.requests import GpuRequest
from scheduler.devices.vgpu.settings import Sharing
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.deviceshare.dense import Dense
from scheduler.plugins.deviceshare.policies import POLICIES
from scheduler.plugins.deviceshare.run_times import RunTimeScores
from scheduler.plugins.unbuilt import HOW_TO_WAIVE, WAIVER, KeepPending, asks_for

_UNBUILT_MODES = {
    "GPUSharingEnable": "volcano.sh/gpu-memory",
    "GPUNumberEnable": "volcano.sh/gpu-number",
    "AscendMindClusterVNPUEnable": "huawei.com/npu-core",
    "AscendHAMiVNPUEnable": "huawei.com/Ascend*",
}
"""For each, the resource that its pods ask for. They would start without a device."""


class DeviceShare(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._pending = list(_unbuilt_modes(cluster, arguments))
        defaults = Sharing()
        namespace = arguments.text("deviceshare.KnownGeometriesCMNamespace")
        hami_namespace = arguments.text("deviceshare.HAMiNamespace")
        rules = arguments.read("deviceshare.GPUExclusiveRules", list[dict[str, str]], [])
        self.sharing = Sharing(
            enabled=arguments.flag("deviceshare.VGPUEnable", True),
            node_lock=arguments.flag("deviceshare.NodeLockEnable", False),
            several_containers=arguments.flag("deviceshare.SeveralContainersEnable", False),
            exclusive_rules=tuple(rule for rule in rules if rule),
            config_name=arguments.text("deviceshare.KnownGeometriesCMName", defaults.config_name),
            config_namespaces=(namespace,) if namespace else defaults.config_namespaces,
            hami_namespaces=(hami_namespace,) if hami_namespace else defaults.hami_namespaces,
        )
        policy = POLICIES[arguments.choice("deviceshare.SchedulePolicy", tuple(POLICIES))]
        weight = arguments.number("deviceshare.ScheduleWeight", 10)
        self.policy = policy(cluster, weight)
        self._run_times = [RunTimeScores(cluster, weight)] if policy is Dense else []
        self._kind: DeviceKind[GpuRequest, Assignment] = SharedGpus(
            cluster.cards, self.sharing, self.policy, cluster.smallest_card
        )

    def parts(self) -> Iterable[object]:
        return (self._kind, self.policy, *self._run_times, *self._pending)


def _unbuilt_modes(cluster: Cluster, arguments: Arguments) -> Iterator[KeepPending]:
    waived = arguments.flag(WAIVER, False)
    for mode, resource in _UNBUILT_MODES.items():
        if not arguments.flag(name := f"deviceshare.{mode}", False):
            continue
        if waived or not arguments.switch("Predicate"):
            arguments.warn(name, "is not built, and is skipped")
            continue
        cause = f"is not built, so pods that ask for {resource} wait, as they would get no device"
        arguments.warn(name, f"{cause}. {HOW_TO_WAIVE}", Effect.UNSUPPORTED)
        yield KeepPending(cluster, asks_for([resource]), f"it needs {name}, which is not built")
