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
    """These are the arguments of any action in `configurations`.

    Arguments:
        firstInLine: How many of a queue's waiting groups are admitted when the cluster is full. A
            few are enough to refill freed resources at once.
        podArrival: How long a newly admitted group counts against further admissions without
            creating a pod. Controllers need about a second.
        autoscaler: Whether the cluster has a node autoscaler. If unset, the scheduler looks for
            one.
        claimAfter: How long a gang waits before it may get a reservation. Shorter waits usually end
            by themselves.
        claimPatience: How long a gang's first reservation lasts if none of the pods that it waits
            for ends. This bounds the idle time behind a job that never ends.
        mostClaims: How many starving gangs may have a reservation at once, at most one for each
            queue. 0 turns these reservations off.
        reservedIdlePercent: How much of the cluster those reservations may keep idle, on average;
            100 means no limit. A higher value starts large gangs a little sooner, and all other
            work later.
        repairHold: How long a lost pod's resources are reserved until its replacement exists. This
            covers a controller's first few retries.
        releaseAfter: How long a starting gang may make no progress before its pods are deleted. It
            is tried again after a quarter of this time.
        slowAcknowledgement: How long a device plugin may take to serve a pod before its node gets
            no more vGPU pods. It normally needs under a second.
        lostAcknowledgement: How long until that pod is given up, and how long another scheduler's
            node lock is respected. This outlasts a restart of kubelet.
        strictShares: Makes a queue's share a hard limit, as Volcano's `proportion` does. A gang
            that is larger than the share can then never start.
        evictionDelay: The longest that a gang waits for free resources before it evicts
            long-running work. Set `1s` to evict at once.
        allowWholeBundle: Whether whole gangs may be evicted.
        consolidateAfter: How long a gang's pods wait before `consolidate` moves others for them.
        movesPerHour: The most pods that `consolidate`, `defrag --apply` and `rescheduling` together
            move in an hour. A plan that needs more is not started.
        moveCooldown: How long a moved pod, and the group that it made room for, are not moved
            again.
    """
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
