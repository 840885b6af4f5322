"""A group's disruption budget, from the `jdb` annotations of its PodGroup."""

import math
import re

from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo

_MIN_AVAILABLE = "volcano.sh/jdb-min-available"
_MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"
_COUNT = re.compile(r"([0-9]{1,9})(%?)")


def is_running(member: PodInfo) -> bool:
    return member.row != NOWHERE and not member.leaving and member.pod.status.phase == "Running"


def may_lose(group: PodGroupInfo) -> int | None:
    """How many more of its running pods may go; None if it has no budget that can be read."""
    given = group.podgroup.metadata.annotations if group.podgroup else {}
    if not (found := _COUNT.fullmatch(given.get(_MIN_AVAILABLE, given.get(_MAX_UNAVAILABLE, "")))):
        return None
    pods = group.members.values()
    count = math.ceil(int(found[1]) * len(pods) / 100) if found[2] else int(found[1])
    running = sum(map(is_running, pods))
    if _MIN_AVAILABLE in given:
        return max(0, running - count)
    unavailable = sum(not each.pod.finished for each in pods) - running
    return max(0, count - unavailable)
