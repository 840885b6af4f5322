"""What happens when a plugin, or the engine itself, raises an exception.

An error while handling one group undoes its tentative placements. The group shows the error as its
reason, and is tried again after a pause that doubles. Other groups go on.
"""

import traceback
from typing import NamedTuple

from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, Rank

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
_CALLED_BY_ARRANGERS = ("settle", "_settle")


class Fault(NamedTuple):
    group: str
    """The key of the group that was being dealt with, if any."""
    plugin: str
    """The name of the plugin that was running, if any."""
    error: Exception


def back_off(cluster: Cluster, profile: Profile, group: PodGroupInfo, error: Exception) -> Wait:
    """Set when the group is tried again, and return its reason until then."""
    pause: float = _FIRST_PAUSE * 2 ** min(group.failures, 10)
    group.failures += 1
    group.retry_at = cluster.now + min(pause, _LONGEST_PAUSE)
    plugin = plugin_at_fault(profile, error)
    culprit = f"The scheduler's plugin {plugin}" if plugin else "The scheduler"
    cause = " ".join(traceback.format_exception_only(error)[0].split())[:200]
    summary = f"{culprit} failed on it ({cause}). It is tried again."
    return Wait(Cause.SCHEDULER_ERROR, summary, at=cluster.now, remedies=(Remedy(Action.READ_LOG),))


def plugin_at_fault(profile: Profile, error: Exception) -> str:
    """The name of the plugin that was running when the error was raised, if one was."""
    name = ""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name in _CALLED_BY_ARRANGERS:
            name = ""
        name = profile.plugin_names.get(id(frame.f_locals.get("self")), name)
    return name


def rank_group(cluster: Cluster, profile: Profile, group: PodGroupInfo) -> Rank:
    """A group that a plugin fails to rank goes last."""
    try:
        return False, profile.rank_group(group)
    except Exception as error:
        cluster.report(group, error)
        return True, (group.arrival,)
