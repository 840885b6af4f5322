"""Higher priority first, for groups and for the pods within one."""

import re

from pyroclast.api import names
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank


class Priority(Plugin):
    """Orders groups by PriorityClass, and a group's pods by `volcano.sh/task-priority` or their own
    priority.

    The action `preempt` needs it.
    """

    stable_ranks = True

    def rank_group(self, group: PodGroupInfo) -> Rank:
        return (-group.priority,)

    def rank_pod(self, member: PodInfo) -> Rank:
        stated = member.pod.metadata.annotations.get(names.TASK_PRIORITY, "")
        if stated and re.fullmatch(r"[+-]?[0-9]{1,10}", stated):
            return (-int(stated),)
        return (-(member.pod.spec.priority or 0),)
