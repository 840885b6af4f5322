"""A group's reason as of this moment, for a user who asks. Asking changes nothing.

Scheduling reads the stored reasons: a group that can never start leaves its queue's line, for
instance. So what is worked out for a question is never stored.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from scheduler.engine.explain.diagnosis import Diagnosis
from scheduler.engine.explain.forecast import Forecasts
from scheduler.engine.explain.recheck import Recheck
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.timers import Timers
from scheduler.engine.state.work import PodGroupInfo


@dataclass
class CurrentReasons:
    cluster: Cluster
    recheck: Recheck
    diagnosis: Diagnosis
    forecasts: Forecasts
    """Neither is the one that makes the stored reasons, since both remember their plans."""

    @contextmanager
    def of(self, group: PodGroupInfo) -> Iterator[None]:
        """Inside, the group's `wait` is true as of now, and so are those that it is made from."""
        chain = [group]
        while (leader := self.diagnosis.in_line.leader(chain[-1])) and leader not in chain:
            chain.append(leader)
        stored = [(each, each.failure, each.wait) for each in chain]
        timers, self.cluster.timers = self.cluster.timers, Timers()
        try:
            for each in reversed(chain):
                with self.cluster.guarded(None):  # or an error would make the group back off
                    self._renew(each)
            yield
        finally:
            self.cluster.timers = timers
            self.forecasts.postponed.clear()
            for each, failure, wait in stored:
                each.failure, each.wait = failure, wait

    def _renew(self, group: PodGroupInfo) -> None:
        self.cluster.pacer.spend(4.3)
        failure = group.failure = self.recheck(group) or group.failure
        if failure and gangs.still_waiting(group, failure.batch):
            wait = self.diagnosis.reason(group, failure, asked=True)
            group.wait = self.forecasts.with_start(group, failure.batch, wait)
