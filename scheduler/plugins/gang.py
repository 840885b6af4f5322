"""Gang scheduling. The engine enforces it when this plugin is listed; this file only orders."""

from scheduler.engine.protocols import Plugin
from scheduler.engine.state.work import PodGroupInfo, Rank


class Gang(Plugin):
    """Starts a group's minimum of pods together or not at all.

    Gangs that have not started go before other gangs' extra pods. Without this plugin, pods start
    one by one.
    """

    stable_ranks = True

    def rank_group(self, group: PodGroupInfo) -> Rank:
        """A gang that has yet to start comes before another's extra pods."""
        return (group.ready >= group.min_member,)
