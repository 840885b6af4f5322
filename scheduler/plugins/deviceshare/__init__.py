"""Shared GPUs and NPUs: brings their `DeviceKind`s, and the policy that chooses among devices."""

from collections.abc import Iterable, Iterator

from pyroclast.api.remedies import Action
from pyroclast.gpus.annotations import Assignment
from scheduler.config.arguments import Arguments
from scheduler.config.problems import Effect
from scheduler.devices.gpu_share.kind import IndexedGpus, LowestIndex
from scheduler.devices.gpu_share.requests import SWITCHES, count_as_gpus
from scheduler.devices.kind import DeviceKind
from scheduler.devices.vgpu.kind import SharedGpus
from scheduler.devices.vgpu.requests import CardRequest, GpuRequest
from scheduler.devices.vgpu.settings import Sharing
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.deviceshare.dense import Dense
from scheduler.plugins.deviceshare.npus import NpuScores
from scheduler.plugins.deviceshare.policies import POLICIES, Spread
from scheduler.plugins.deviceshare.run_times import RunTimeScores
from scheduler.plugins.keep_pending import HOW_TO_WAIVE, WAIVER, KeepPending, asks_for

_VGPU = "deviceshare.VGPUEnable"
_MINDCLUSTER = "deviceshare.AscendMindClusterVNPUEnable"
_NPU_CORE = "huawei.com/npu-core"


class DeviceShare(Plugin):
    """Schedules shared GPUs and NPUs.

    Arguments:
        deviceshare.VGPUEnable: Serves volcano-vgpu-device-plugin and HAMi's plugin. If it is off,
            their pods get no GPU assignment and cannot start.
        deviceshare.SchedulePolicy: `dense` learns the usual mix of requests, and puts a pod where
            it leaves the most GPU usable. It also puts a pod with a declared run time on a node
            that stays busy for as long. `binpack` takes the fullest GPU, and `spread` the one with
            the fewest pods.
        deviceshare.ScheduleWeight: Multiplies the policy's score.
        deviceshare.SeveralContainersEnable: Allows several GPU containers in a pod, if your build
            of Volcano's device plugin can serve them.
        deviceshare.GPUExclusiveRules: A list of label maps. Pods that match the same map never
            share a GPU.
        deviceshare.NodeLockEnable: Locks the node for each bind, with the annotation `hamivgpu`, or
            `gpu` under gpu-share. HAMi's own lock is always taken.
        deviceshare.KnownGeometriesCMName: The name of Volcano's device ConfigMap.
        deviceshare.KnownGeometriesCMNamespace: Its namespace, if not `kube-system` or
            `volcano-system`.
        deviceshare.HAMiNamespace: The namespace of HAMi's ConfigMap, if not `kube-system` or
            `hami-system`.
        deviceshare.GPUSharingEnable: Serves `volcano.sh/gpu-memory`, for volcano-sh/devices with
            `--gpu-strategy=share`.
        deviceshare.GPUNumberEnable: Serves `volcano.sh/gpu-number`, for the same plugin with
            `--gpu-strategy=number`.
        deviceshare.AscendHAMiVNPUEnable: Serves Ascend NPUs, for HAMi's ascend-device-plugin.
        deviceshare.AscendMindClusterVNPUEnable: Not supported. If it is on, pods that request
            `huawei.com/npu-core` wait as `Unsupported`.
        pyroclast.waive: Schedules those pods as ordinary pods instead.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        defaults = Sharing()
        namespace = arguments.text("deviceshare.KnownGeometriesCMNamespace")
        hami_namespace = arguments.text("deviceshare.HAMiNamespace")
        rules = arguments.read("deviceshare.GPUExclusiveRules", list[dict[str, str]], [])
        self.sharing = Sharing(
            enabled=arguments.flag(_VGPU, True),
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
        vgpu: DeviceKind[GpuRequest, Assignment] = SharedGpus(
            cluster.cards, self.sharing, self.policy, cluster.smallest_card
        )
        self._parts: list[object] = [vgpu, self.policy]
        self._parts += [RunTimeScores(cluster, weight)] if policy is Dense else []
        self._parts += self._gpu_share(arguments)
        if arguments.flag("deviceshare.AscendHAMiVNPUEnable", False):
            self._parts += _ascend(cluster, NpuScores(cluster, weight, spread=policy is Spread))
        self._parts += _mindcluster(cluster, arguments)

    def parts(self) -> Iterable[object]:
        return self._parts

    def _gpu_share(self, arguments: Arguments) -> Iterator[DeviceKind[GpuRequest, Assignment]]:
        cluster = self.cluster
        count_as_gpus(cluster.whole_gpus)
        if not (enabled := [p for p, switch in SWITCHES.items() if arguments.flag(switch, False)]):
            return
        switches = [SWITCHES[each] for each in enabled] + [_VGPU] * arguments.flag(_VGPU, False)
        if len(switches) > 1:
            arguments.warn(
                switches[0],
                f"is on together with {' and '.join(switches[1:])}, which would stop Volcano's "
                "scheduler. Here each node is served by the one device plugin that it runs",
            )
        named = arguments.text("deviceshare.SchedulePolicy")
        policy = self.policy if named else LowestIndex(cluster.cards)
        yield IndexedGpus(cluster.cards, enabled, self.sharing, policy, cluster.smallest_card)


def _ascend(cluster: Cluster, scores: NpuScores) -> Iterator[object]:
    kind: DeviceKind[CardRequest, Assignment] = scores.kind
    yield from (kind, scores)
    if problem := cluster.cards.config.vnpus_problem:
        why = f"in the device ConfigMap, {problem}"
        yield KeepPending(
            cluster, asks_for(["huawei.com/Ascend*"]), why, (Action.CHANGE_CONFIGURATION,)
        )


def _mindcluster(cluster: Cluster, arguments: Arguments) -> Iterator[KeepPending]:
    waived = arguments.flag(WAIVER, False) or not arguments.switch("Predicate")
    if not arguments.flag(_MINDCLUSTER, False):
        return
    if waived:
        arguments.warn(_MINDCLUSTER, "is not built, and is skipped")
        return
    cause = f"is not built, so pods that ask for {_NPU_CORE} wait, as they would get no device"
    arguments.warn(_MINDCLUSTER, f"{cause}. {HOW_TO_WAIVE}", Effect.UNSUPPORTED)
    yield KeepPending(
        cluster, asks_for([_NPU_CORE]), f"it needs {_MINDCLUSTER}, which is not built"
    )
