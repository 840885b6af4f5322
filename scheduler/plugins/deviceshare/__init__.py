"""Shared GPUs: the settings of the card ledger, and the policy that chooses among cards."""

from collections.abc import Iterable

from scheduler.config.arguments import Arguments
from scheduler.devices.settings import Sharing
from scheduler.engine.cluster import Cluster
from scheduler.engine.protocols import Plugin
from scheduler.plugins.deviceshare.policies import POLICIES

_UNBUILT_MODES = (
    "GPUSharingEnable",
    "GPUNumberEnable",
    "AscendMindClusterVNPUEnable",
    "AscendHAMiVNPUEnable",
)


class DeviceShare(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        waived = arguments.flag("pyroclast.waive", False)
        for mode in _UNBUILT_MODES:
            if arguments.flag(name := f"deviceshare.{mode}", False):
                if not waived:
                    cause = "is not built, so its pods would get no device; remove it, or add "
                    raise arguments.error(name, f"{cause}the argument pyroclast.waive: true")
                arguments.warn(name, "is not built, and is skipped")
        defaults = Sharing()
        namespace = arguments.text("deviceshare.KnownGeometriesCMNamespace")
        rules = arguments.read("deviceshare.GPUExclusiveRules", list[dict[str, str]], [])
        self.sharing = Sharing(
            enabled=arguments.flag("deviceshare.VGPUEnable", True),
            node_lock=arguments.flag("deviceshare.NodeLockEnable", False),
            several_containers=arguments.flag("deviceshare.SeveralContainersEnable", False),
            exclusive_rules=tuple(rule for rule in rules if rule),
            config_name=arguments.text("deviceshare.KnownGeometriesCMName", defaults.config_name),
            config_namespaces=(namespace,) if namespace else defaults.config_namespaces,
        )
        policy = POLICIES[arguments.choice("deviceshare.SchedulePolicy", tuple(POLICIES))]
        self.policy = policy(cluster, arguments.number("deviceshare.ScheduleWeight", 10))

    def parts(self) -> Iterable[object]:
        return (self.policy,)
