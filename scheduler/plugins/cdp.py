"""Cooldown protection: a pod cannot be evicted until it has run for its stated time."""

from collections.abc import Sequence

from pyroclast.api import names
from pyroclast.api.duration import DurationError, parse_duration
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.work import PodInfo


class CooldownProtection(Plugin):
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
    text = member.pod.metadata.annotation_or_label(names.COOLDOWN_TIME)
    if text is None:
        return 0
    scheduled = member.pod.condition("PodScheduled")
    when = scheduled and scheduled.last_transition_time
    try:
        return (when.timestamp() if when else member.started) + parse_duration(text)
    except DurationError:
        return 0
