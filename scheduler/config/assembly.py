"""From a configuration to an engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyroclast.api import names
from scheduler.config.arguments import Arguments, ConfigurationError, Lined, near
from scheduler.config.parsing import UNBUILT_ACTIONS, Configuration, Entry, parse_configuration
from scheduler.devices.settings import DeviceConfig
from scheduler.engine import protocols
from scheduler.engine.cluster import Cluster
from scheduler.engine.core import Engine
from scheduler.engine.profile import Profile, Settings
from scheduler.plugins import catalogue
from scheduler.plugins.deviceshare import DeviceShare

WAIVER = "pyroclast.waive"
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
)
_DURATIONS = {
    "podArrival": "pod_arrival",
    "claimAfter": "claim_after",
    "claimPatience": "claim_patience",
    "repairHold": "repair_hold",
    "releaseAfter": "release_after",
    "slowAcknowledgement": "slow_acknowledgement",
    "lostAcknowledgement": "lost_acknowledgement",
}
_VOLCANO_TUNING = """predicateErrorCacheEnable enableTopologyAwarePreemption maxDomains
minCandidateNodesPercentage minCandidateNodesAbsolute maxCandidateNodesAbsolute
topologyAwarePreemptWorkerNum"""


@dataclass(frozen=True)
class Assembled:
    engine: Engine
    warnings: list[str]
    skipped: list[str]
    """The plugins and actions that are named but not in force."""


def assemble(
    text: str,
    devices: DeviceConfig = _DEFAULT_DEVICES,
    scheduler_names: tuple[str, ...] = (names.SCHEDULER_NAME,),
    node_selector: dict[str, set[str]] | None = None,
) -> Assembled:
    """An empty engine for the configuration. Raises `ConfigurationError`."""
    configuration = parse_configuration(text)
    cluster = Cluster(devices)
    skipped = {
        action: f"line {configuration.actions_line}: action {action} is not built, and is skipped"
        for action in configuration.actions
        if action in UNBUILT_ACTIONS
    }
    warnings: list[str] = []
    plugins: list[tuple[Entry, protocols.Plugin]] = []
    for entry in _entries(configuration):
        if entry.name in catalogue.UNBUILT and entry.name not in catalogue.available():
            skipped[entry.name] = _skip(entry)
            continue
        arguments = Arguments(entry.name, entry.arguments, entry.switches)
        plugins.append((entry, _plugin_class(entry)(cluster, arguments)))
        arguments.refuse_unread()
        warnings += arguments.warnings
    profile = _profile(configuration, plugins)
    engine = Engine(cluster, profile, scheduler_names, node_selector or {})
    return Assembled(engine, [*skipped.values(), *warnings], list(skipped))


def _entries(configuration: Configuration) -> Iterator[Entry]:
    seen = set()
    for entry in configuration.plugins:
        if entry.name in seen:
            raise ConfigurationError(entry.line, f"plugin {entry.name} is listed twice")
        seen.add(entry.name)
        yield entry
    for name, switches in catalogue.ALWAYS_ON.items():
        if name not in seen:
            yield Entry(name, 1, Lined(), switches)


def _plugin_class(entry: Entry) -> type[protocols.Plugin]:
    available = catalogue.available()
    if entry.name not in available:
        hint = near(entry.name, [*available, *catalogue.UNBUILT])
        raise ConfigurationError(entry.line, f"there is no plugin {entry.name}{hint}")
    try:
        return catalogue.load(entry.name)
    except catalogue.LoadError as error:
        raise ConfigurationError(entry.line, str(error)) from error


def _skip(entry: Entry) -> str:
    """Leaving out a plugin that forbids placements would run pods where they must not."""
    forbids = catalogue.UNBUILT[entry.name] and entry.switches.get("Predicate", True)
    if forbids and not Arguments(entry.name, entry.arguments).flag(WAIVER, False):
        raise ConfigurationError(
            entry.line,
            f"plugin {entry.name} is not built, and without it pods could be placed "
            f"{catalogue.UNBUILT[entry.name]}; remove it, or give it the argument {WAIVER}: true",
        )
    return f"line {entry.line}: plugin {entry.name} is not built, and is skipped"


def _profile(
    configuration: Configuration, plugins: list[tuple[Entry, protocols.Plugin]]
) -> Profile:
    devices = next(plugin for _, plugin in plugins if isinstance(plugin, DeviceShare))
    settings = _settings(configuration, {entry.name: entry for entry, _ in plugins})
    profile = Profile(settings, devices.sharing, devices.policy)
    for entry, plugin in plugins:
        for part in plugin.parts():
            profile.plugin_names[id(part)] = entry.name
            for protocol, role, switch in _ROLES:
                if isinstance(part, protocol) and entry.switches.get(switch, True):
                    getattr(profile, role).append(part)
            if isinstance(part, protocols.Historian):
                profile.historians[entry.name] = part
        if len(profile.shares) > 1:
            raise ConfigurationError(
                entry.line, f"{entry.name}: another plugin already sets shares"
            )
    return profile


def _settings(configuration: Configuration, plugins: dict[str, Entry]) -> Settings:
    def on(plugin: str, switch: str = "") -> bool:
        return plugin in plugins and plugins[plugin].switches.get(switch, True)

    actions = set(configuration.actions)
    reclaims = any(on(name, "Reclaimable") for name in ("proportion", "capacity", "drf"))
    settings = Settings(
        enqueue="enqueue" in actions,
        preempt=bool(actions & {"preempt", "gangpreempt"}) and on("priority", "Preemptable"),
        reclaim=bool(actions & {"reclaim", "gangreclaim"}) and reclaims,
        gangs=on("gang", "JobReady"),
        priorities=on("priority"),
    )
    for entry in configuration.action_arguments:
        arguments = Arguments(entry.name, entry.arguments)
        settings = _tuned(settings, arguments)
        arguments.ignore(*_VOLCANO_TUNING.split(), "overcommit-factor")
        arguments.refuse_unread()
    return settings


def _tuned(settings: Settings, arguments: Arguments) -> Settings:
    durations: dict[str, Any] = {
        field: arguments.duration(name, getattr(settings, field))
        for name, field in _DURATIONS.items()
    }
    return replace(
        settings,
        first_in_line=int(arguments.number("firstInLine", settings.first_in_line, least=1)),
        most_claims=int(arguments.number("mostClaims", settings.most_claims)),
        strict_shares=arguments.flag("strictShares", settings.strict_shares),
        evict_whole_gangs=arguments.flag("allowWholeBundle", settings.evict_whole_gangs),
        **durations,
    )
