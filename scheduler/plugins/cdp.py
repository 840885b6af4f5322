"""Cooldown protection: a pod cannot be evicted until it has run for its stated time."""

from collections.abc import Sequence

from pyroclast.api import names
from pyroclast.api.duration import DurationError, parse_duration
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.work import PodInfo


class CooldownProtection(Plugin):
    def spares(self, victims: Sequence[PodInfo]) -> bool:
        until = max(map(_protected_until, victims))
        if until > self.cluster.now:
            self.cluster.timers.set(UsageChanged(), until)
        return until > self.cluster.now


def _protected_until(member: PodInfo) -> float:
    text = member.pod.metadata.annotation_or_label(names.COOLDOWN_TIME)
    if text is None:
        return 0
    scheduled = member.pod.condition("PodScheduled")
    when = scheduled and scheduled.last_transition_time
    try:
        return (when.timestamp() if when else member.started) + parse_duration(text)
    except DurationError:
        return 0
