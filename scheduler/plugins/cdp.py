"""Cooldown protection: no pod is evicted until it has run for its own or its queue's time."""

from collections.abc import Sequence

from pyroclast.api import names
from pyroclast.api.run_times import estimated_seconds
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.work import PodInfo


class CooldownProtection(Plugin):
    """Protects a pod from eviction for its `volcano.sh/cooldown-time` after it was scheduled."""

    _last_end = 0.0

    def spares(self, victims: Sequence[PodInfo]) -> bool:
        until = max(map(_protected_until, victims))
        if until > self.cluster.now:
            self.cluster.timers.set(UsageChanged(), until)
            self._last_end = max(self._last_end, until)
        return until > self.cluster.now

    def protected_until(self, member: PodInfo) -> float:
        return _protected_until(member)

    def last_end(self) -> float:
        return self._last_end


def _protected_until(member: PodInfo) -> float:
    if not (seconds := _cooldown(member)):
        return 0
    scheduled = member.pod.condition("PodScheduled")
    when = scheduled and scheduled.last_transition_time
    return (when.timestamp() if when else member.started) + seconds


def _cooldown(member: PodInfo) -> float | None:
    """Where its queue's policy says anything about eviction, the pod's own word does not count."""
    if member.group:
        rules = member.group.rules
        if rules.min_run_time is not None or rules.preemptible:
            return rules.min_run_time
    return estimated_seconds(member.pod.metadata.annotation_or_label(names.COOLDOWN_TIME))
