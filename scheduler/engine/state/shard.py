"""What belongs to this scheduler, in a cluster that several share."""

from dataclasses import dataclass

from pyroclast.api import names
from pyroclast.api.wording import count
from scheduler.engine.state.work import PodGroupInfo


@dataclass
class Shard:
    name: str
    hard: bool
    """Whether it may use no other nodes."""
    own_names: tuple[str, ...]
    other_names: frozenset[str] = frozenset()
    """The scheduler names that other shards serve PodGroups for."""
    nodes: frozenset[str] = frozenset()

    @property
    def is_first(self) -> bool:
        """Whether this scheduler does what only one may, such as writing the queues' status."""
        every = {*self.own_names, *self.other_names}
        first = names.SCHEDULER_NAME if names.SCHEDULER_NAME in every else min(every)
        return first in self.own_names

    def serves(self, group: PodGroupInfo) -> bool:
        """A group that names none of the schedulers falls to the first."""
        if group.waiting or not self.other_names:
            return True
        if member := next(iter(group.members.values()), None):
            named = member.pod.spec.scheduler_name
        else:
            annotations = group.podgroup.metadata.annotations if group.podgroup else {}
            named = annotations.get(names.GROUP_SCHEDULER, "")
        return named in self.own_names or (named not in self.other_names and self.is_first)

    def in_words(self) -> str:
        """For a reason that speaks of nodes."""
        return f"Its scheduler uses only shard {self.name}, of {count(len(self.nodes), 'node')}."
