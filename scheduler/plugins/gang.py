"""Gang scheduling. The engine enforces it when this plugin is listed; this file only orders."""

from scheduler.engine.protocols import Plugin
from scheduler.engine.state.work import PodGroupInfo, Rank


class Gang(Plugin):
    stable_ranks = True

    def rank_group(self, group: PodGroupInfo) -> Rank:
        """A gang that has yet to start comes before another's extra pods."""
        return (group.ready >= group.min_member,)
