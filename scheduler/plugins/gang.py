"""All or nothing. The engine does that whenever this plugin is listed; here is only its order."""

from scheduler.engine.protocols import Plugin
from scheduler.engine.state.work import PodGroupInfo, Rank


class Gang(Plugin):
    stable_ranks = True

    def rank_group(self, group: PodGroupInfo) -> Rank:
        """A gang that has yet to start comes before another's extra pods."""
        return (group.ready >= group.min_member,)
