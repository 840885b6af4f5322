"""From a configuration to an engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

from pyroclast.api import names
from scheduler.config.arguments import Arguments
from scheduler.config.flags import NO_FLAGS, Flags, ShardingMode
from scheduler.config.loading import Lined
from scheduler.config.metrics import read_metrics
from scheduler.config.parsing import Configuration, Entry
from scheduler.config.problems import ConfigurationError, Effect
from scheduler.config.review import review
from scheduler.config.tuning import tuned
from scheduler.devices.kind import DeviceKind
from scheduler.devices.vgpu.settings import DeviceConfig, Sharing
from scheduler.engine import protocols
from scheduler.engine.faults import Fault, plugin_at_fault
from scheduler.engine.loop import Engine
from scheduler.engine.profile import Profile, Settings
from scheduler.engine.state.cluster import Cluster, Track
from scheduler.engine.state.shard import Shard
from scheduler.engine.state.work import PodGroupInfo
from scheduler.plugins import catalogue
from scheduler.plugins.deviceshare import DeviceShare
from scheduler.plugins.keep_pending import WAIVER, without_allocate
from scheduler.plugins.load.sampler import Sampler
from scheduler.plugins.load.samples import LoadPlugin
from scheduler.plugins.queue_locks import QueueLocks
from scheduler.plugins.soft_shard import SoftShard

__all__ = ["WAIVER", "Assembled", "assemble"]

_DEFAULT_DEVICES = DeviceConfig()

# For each Protocol: the profile's list, and the switch that takes a plugin out of it.
_ROLES: tuple[tuple[type[Any], str, str], ...] = (
    (protocols.ShapeFilter, "shape_filters", "Predicate"),
    (protocols.PodFilter, "pod_filters", "Predicate"),
    (protocols.Blocker, "blockers", "Predicate"),
    (protocols.QueueFilter, "queue_filters", "Predicate"),
    (protocols.ShapeScorer, "shape_scorers", "NodeOrder"),
    (protocols.PodScorer, "pod_scorers", "NodeOrder"),
    (protocols.Tracker, "trackers", ""),
    (protocols.Learner, "learners", ""),
    (protocols.Watcher, "watchers", ""),
    (protocols.Preparer, "preparers", "Predicate"),
    (protocols.Arranger, "arrangers", ""),
    (protocols.GroupOrder, "group_orders", "JobOrder"),
    (protocols.PodOrder, "pod_orders", "TaskOrder"),
    (protocols.QueueOrder, "queue_orders", "QueueOrder"),
    (protocols.Shares, "shares", ""),
    (protocols.Limit, "limits", "Allocatable"),
    (protocols.Patience, "patiences", ""),
    (protocols.Headroom, "headrooms", "JobEnqueued"),
    (protocols.VictimGuard, "guards", ""),
    (protocols.PreemptionRule, "preemption_rules", "Preemptable"),
    (protocols.Shuffler, "shufflers", "Victim"),
    (protocols.Approver, "approvers", ""),
    (protocols.EvictionApprover, "eviction_approvers", ""),
    (protocols.Caller, "callers", ""),
    (protocols.Warmup, "warmups", ""),
    (protocols.NodeHint, "node_hints", "Predicate"),
    (protocols.SpreadHint, "spread_hints", "Predicate"),
    (protocols.DomainHint, "domain_hints", ""),
)


@dataclass(frozen=True)
class Assembled:
    engine: Engine
    warnings: list[str]
    sharing: Sharing
    """The deviceshare plugin's settings, which say where the device ConfigMaps are."""
    sampler: Sampler | None = None
    """It asks for the nodes' load, if a plugin goes by that."""
    queue_locks: QueueLocks | None = None


def assemble(
    text: str,
    devices: DeviceConfig = _DEFAULT_DEVICES,
    scheduler_names: tuple[str, ...] = (names.SCHEDULER_NAME,),
    node_selector: dict[str, set[str]] | None = None,
    on_fault: Callable[[Fault], None] | None = None,
    time_zone: tzinfo = UTC,
    flags: Flags = NO_FLAGS,
) -> Assembled:
    """An empty engine for a configuration without mistakes. Raises `ConfigurationError`.

    To run on a file in spite of its mistakes, pass `review(text).text`.
    With `on_fault`, the engine reports errors there and goes on. Without it, it raises them.
    """
    reviewed = review(text)
    for mistake in reviewed.having(Effect.REFUSED, Effect.IGNORED):
        raise ConfigurationError(mistake.line, mistake.cause)

    def report(group: PodGroupInfo | None, error: Exception) -> None:
        if on_fault is None:
            raise error
        on_fault(Fault(group.key if group else "", plugin_at_fault(profile, error), error))

    trackers: list[Track] = []
    cluster = Cluster(devices, trackers, report)
    cluster.time_zone = time_zone
    plugins = [
        (entry, catalogue.load(entry.name)(cluster, _arguments(entry)))
        for entry in _entries(reviewed.configuration)
    ]
    profile = _profile(cluster, reviewed.configuration, plugins, flags)
    locks = _add_shard(cluster, profile, scheduler_names, flags)
    sampler = _sampler(cluster, reviewed.configuration, [plugin for _, plugin in plugins])
    if sampler:
        _add(profile, sampler, "metrics", {})
    trackers += [tracker.track for tracker in profile.trackers]
    engine = Engine(cluster, profile, scheduler_names, node_selector or {})
    sharing = next(plugin.sharing for _, plugin in plugins if isinstance(plugin, DeviceShare))
    warnings = [problem.warning for problem in reviewed.problems]
    return Assembled(engine, warnings, sharing, sampler, locks)


def _arguments(entry: Entry) -> Arguments:
    return Arguments(entry.name, entry.arguments, entry.switches)


def _sampler(
    cluster: Cluster, configuration: Configuration, plugins: list[protocols.Plugin]
) -> Sampler | None:
    if configuration.metrics is None:
        return None
    sampler = Sampler(cluster, read_metrics(_arguments(configuration.metrics)))
    for plugin in plugins:
        if isinstance(plugin, LoadPlugin):
            plugin.use(sampler.samples)
    return sampler


def _entries(configuration: Configuration) -> Iterator[Entry]:
    yield from configuration.plugins
    listed = {entry.name for entry in configuration.plugins}
    for name, switches in catalogue.ALWAYS_ON.items():
        if name not in listed:
            yield Entry(name, 1, Lined(), switches)


def _profile(
    cluster: Cluster,
    configuration: Configuration,
    plugins: list[tuple[Entry, protocols.Plugin]],
    flags: Flags,
) -> Profile:
    settings = _settings(configuration, {entry.name: entry for entry, _ in plugins}, flags)
    profile = Profile(settings)
    for entry, plugin in plugins:
        profile.shaping_annotations += plugin.shaping_annotations
        for part in plugin.parts():
            _add(profile, part, entry.name, entry.switches)
            if isinstance(part, DeviceKind):
                cluster.device_kinds.append(part)
    if "allocate" not in configuration.actions:
        backfill = "backfill" in configuration.actions
        _add(profile, without_allocate(cluster, backfill=backfill), "allocate", {})
    return profile


def _add_shard(
    cluster: Cluster, profile: Profile, scheduler_names: tuple[str, ...], flags: Flags
) -> QueueLocks | None:
    if flags.sharding_mode is ShardingMode.NONE:
        return None
    shard = Shard(flags.shard_name, flags.sharding_mode is ShardingMode.HARD, scheduler_names)
    profile.shard, locks = shard, None if flags.agent else QueueLocks(cluster)
    if not shard.hard:
        profile.shape_scorers.append(SoftShard(cluster.nodes, shard))
    if locks:
        profile.approvers.append(locks)  # it comes last, so that binds follow its approval at once
    return locks


def _add(profile: Profile, part: object, name: str, switches: dict[str, bool]) -> None:
    profile.plugin_names[id(part)] = name
    for protocol, role, switch in _ROLES:
        if isinstance(part, protocol) and switches.get(switch, True):
            getattr(profile, role).append(part)
    if isinstance(part, protocols.Historian):
        profile.historians[name] = part


def _settings(configuration: Configuration, plugins: dict[str, Entry], flags: Flags) -> Settings:
    def on(plugin: str, switch: str = "") -> bool:
        return plugin in plugins and plugins[plugin].switches.get(switch, True)

    actions = set(configuration.actions)
    reclaims = any(on(name, "Reclaimable") for name in ("proportion", "capacity", "drf"))
    settings = Settings(
        enqueue="enqueue" in actions,
        preempt=bool(actions & {"preempt", "gangpreempt"}) and on("priority", "Preemptable"),
        reclaim=bool(actions & {"reclaim", "gangreclaim"}) and reclaims,
        consolidate="consolidate" in actions,
        shuffle="shuffle" in actions,
        gangs=on("gang", "JobReady"),
        priorities=on("priority"),
        queue_gates=flags.queue_gates,
        ungated_pods_keep_quota=on("capacity"),
    )
    for entry in configuration.action_arguments:
        settings = tuned(settings, _arguments(entry))
    return settings
