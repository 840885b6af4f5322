"""Gives pods other devices when the ones that they prefer would pass their queue's limit."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from pyroclast.api.wording import is_whole_gpus
from scheduler.devices.kind import Assignments
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess, path_of, total


@dataclass
class OtherDevices:
    cluster: Cluster
    quota: Quota
    placer: Placer

    def concerns(self, refusal: Wait) -> bool:
        kinds = self.cluster.choosing.values()
        return bool(refusal.queue) and any(kind.charges(refusal.resource) for kind in kinds)

    def place(self, group: PodGroupInfo, batch: Sequence[PodInfo], refusal: Wait) -> Wait | None:
        """Place the batch within the limits, or leave no trace and return why not."""
        choices = self._choices(group, batch)
        if not any(map(all, choices)):
            before = group.charge
            with self.cluster.trial() as trial, self.placer.only(self._allows):
                placed = self.placer.place_batch(group, batch)
                if placed and not self.quota.overdrawn(group, batch, before):
                    trial.keep()
                    return None
        if all(len(each) == 1 for each in choices):
            return refusal
        # Quota that is freed anywhere under the queue of the refusal wakes the group.
        waits = [refusal, *(wait for each in choices for wait in each if wait)]
        if passing := [wait for wait in waits if not wait.cause.standing]:
            queues = self.cluster.queues.by_name
            return min(passing, key=lambda wait: len(queues[wait.queue].path))
        if any(map(all, choices)):
            return refusal
        summary = f"{refusal.summary} Its other choices of devices do not fit now."
        remedies = Remedy(Action.WAIT_IN_QUEUE, (Ref("Queue", refusal.queue),)), *refusal.remedies
        return replace(refusal, cause=Cause.QUEUE_LIMIT, summary=summary, remedies=remedies)

    def steering(
        self, group: PodGroupInfo, batch: Sequence[PodInfo]
    ) -> AbstractContextManager[None]:
        """For planning. It takes a choice that has quota left, or else one that could get some."""
        limited = any(map(self._is_limited, path_of(group)))
        choices = [each for each in self._choices(group, batch) if len(each) > 1] if limited else []
        if not any(map(any, choices)):
            return nullcontext()
        return self.placer.only(partial(self._allows, ever=any(map(all, choices))))

    def still_over(self, group: PodGroupInfo, removed: Iterable[PodInfo]) -> Wait | None:
        """A limit that the placed group passes once other pods pay for what these have shared."""
        kinds, sources = self.cluster.choosing.values(), self.cluster.whole_gpus.sources.values()
        own = (m for m in removed if m.shape.devices and m.group and m.group.queue is group.queue)
        passed_on = total(m.charge for m in own if any(s.passes_charge_on(m) for s in sources))
        more = {
            name: value
            for name, value in passed_on.items()
            if group.used.get(name) and (is_whole_gpus(name) or any(k.charges(name) for k in kinds))
        }
        return self.quota.over_limit(group, more) if more else None

    def _is_limited(self, queue: QueueNode) -> bool:
        kinds = self.cluster.choosing.values()
        return any(kind.charges(name) for name in self.quota.limits(queue) for kind in kinds)

    def _choices(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[list[Wait | None]]:
        """For each shape, what refuses each of its next pod's choices."""
        return [
            [self._refusal(group, each) for each in choosing.least_charges(shape.devices[kind])]
            for shape in dict.fromkeys(member.shape for member in batch)
            for kind, choosing in self.cluster.choosing.items()
            if kind in shape.devices
        ]

    def _allows(self, member: PodInfo, devices: Assignments, *, ever: bool = False) -> bool:
        charge: Amounts = {}
        for kind, assignment in devices:
            if choosing := self.cluster.choosing.get(kind):
                add_amounts(charge, choosing.charge_if_taken(member, assignment))
        wait = self._refusal(member.group, charge) if member.group else None
        return wait is None or (ever and not wait.cause.standing)

    def _refusal(self, group: PodGroupInfo, charge: Amounts) -> Wait | None:
        """While a batch is being placed, the queue is not charged for its earlier pods yet."""
        more = excess(group.charge_with(charge, 1, 0), group.charge)
        return self.quota.over_capability(group, {r: v for r, v in more.items() if r in charge})
