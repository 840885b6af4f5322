"""The engine's settings, which are given as the arguments of any action."""

from dataclasses import replace
from typing import Any

from scheduler.config.arguments import Arguments
from scheduler.engine.profile import Settings

_DURATIONS = {
    "podArrival": "pod_arrival",
    "claimAfter": "reserve_after",
    "claimPatience": "reservation_timeout",
    "repairHold": "repair_hold",
    "releaseAfter": "release_after",
    "evictionDelay": "eviction_delay",
    "slowAcknowledgement": "slow_acknowledgement",
    "lostAcknowledgement": "lost_acknowledgement",
    "consolidateAfter": "consolidate_after",
    "moveCooldown": "move_cooldown",
}
_VOLCANO_TUNING = """predicateErrorCacheEnable enableTopologyAwarePreemption maxDomains
minCandidateNodesPercentage minCandidateNodesAbsolute maxCandidateNodesAbsolute
topologyAwarePreemptWorkerNum overcommit-factor"""


def tuned(settings: Settings, arguments: Arguments) -> Settings:
    arguments.ignore(*_VOLCANO_TUNING.split())
    durations: dict[str, Any] = {
        field: arguments.duration(name, getattr(settings, field))
        for name, field in _DURATIONS.items()
    }
    return replace(
        settings,
        first_in_line=int(arguments.number("firstInLine", settings.first_in_line, least=1)),
        autoscaler=arguments.read("autoscaler", bool, settings.autoscaler),
        most_reservations=int(arguments.number("mostClaims", settings.most_reservations)),
        reserved_idle_percent=arguments.number(
            "reservedIdlePercent", settings.reserved_idle_percent, least=0.1
        ),
        moves_per_hour=int(arguments.number("movesPerHour", settings.moves_per_hour)),
        strict_shares=arguments.flag("strictShares", settings.strict_shares),
        evict_whole_gangs=arguments.flag("allowWholeBundle", settings.evict_whole_gangs),
        **durations,
    )
