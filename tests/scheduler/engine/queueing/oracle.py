"""The oracle for wake-ups: whenever the engine rests, retrying every group must start nothing."""

from scheduler.engine.results import Admitted, Evicting, Placed, Unfinished, Unschedulable
from tests.scheduler.world import World


class CheckedWorld(World):
    """A world in which a missed wake-up fails the test at the moment that it is missed."""

    def _step(self):
        due = super()._step()
        more_now = self._events and self._events[0][0] <= self.now
        if not more_now and (due is None or due > self.now):
            self._retry_everything()
            engine = self.engine
            due = self.now if engine.cluster.inbox else engine.cluster.timers.next()
        return due

    def _retry_everything(self):
        """Nothing is committed, so the history goes on as it would have without the oracle."""
        engine, parts = self.engine, self.engine.parts
        for group in engine.cluster.groups.values():
            tried = group.failure or group.waiting
            if (
                not tried
                or self.now < group.retry_at
                or parts.commit.lines.is_behind_an_equal(group)
            ):
                continue
            parts.attempt.allocate.forget_failures()
            parts.attempt.preempt.forget_failures()
            reservation = engine.reservations.by_group.get(group)
            while isinstance(result := parts.attempt(group), Unfinished):
                pass
            assert not is_progress(group, result, reservation), (
                f"at {self.elapsed:.1f} s no event woke {group.key}, which was refused with "
                f"{group.failure and group.failure.refusal}; now it is {type(result).__name__}"
            )


def is_progress(group, result, reservation):
    match result:
        case Admitted() | Placed():
            return True
        case Evicting(preemption):
            return reservation is None or reservation.plan is not preemption.plan
        case Unschedulable(_, not_admitted):
            return not group.admitted and not_admitted is None
    return False
