"""Running beside Volcano's scheduler, under Volcano's controllers and webhook.

Volcano's scheduler cannot be told to leave a PodGroup alone. It writes each group's phase, each
queue's use, and a group's conditions once it counts one of its pods. So in this mode Pyroclast
serves only the groups of its own queues, and writes only what Volcano will not overwrite.
"""

from dataclasses import dataclass, replace

from pyroclast.api.meta import T
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.queue import Queue
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.decisions import GroupStatus
from scheduler.engine.state.work import PodGroupInfo


@dataclass(frozen=True)
class SideBySide:
    queues: frozenset[str]

    def visible(self, subject: T | None) -> T | None:
        """The object, or None if it is a Queue or PodGroup that only Volcano serves."""
        if isinstance(subject, Queue | PodGroup):
            queue = subject.queue if isinstance(subject, PodGroup) else subject.key
            return subject if queue in self.queues else None
        return subject

    def may_write_conditions(self, group: PodGroupInfo, status: GroupStatus) -> bool:
        """Whether Volcano's scheduler writes no conditions on the group, or writes the same."""
        members = group.members.values()
        if group.podgroup is None or not all(member.ours for member in members):
            return False
        return (status.scheduled and status.ready) or not any(each.bound for each in members)

    def status_for_pods(self, status: GroupStatus, podgroup: PodGroup | None) -> GroupStatus:
        """The engine cannot see a group in another queue and calls it missing. Correct that."""
        if status.wait is None or podgroup is None or self.visible(podgroup):
            return status
        summary = f"It names this scheduler, which does not serve its queue {podgroup.queue}."
        use = Remedy(Action.USE_QUEUE, tuple(Ref("Queue", name) for name in sorted(self.queues)))
        wait = Wait(Cause.QUEUE_UNUSABLE, summary, at=status.wait.at, remedies=(use,))
        return replace(status, wait=wait)
