"""Gives each plugin its rounds, and carries out what a round has chosen."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from pyroclast.api.pod import PODS
from scheduler.engine.actions.moving.movable import Movable
from scheduler.engine.actions.shuffle.round import Round
from scheduler.engine.decisions import Decision, Evict, Notice
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Shuffler
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster

ACTION = "shuffle"


@dataclass(eq=False)
class Shuffle:
    """A new engine waits for each plugin's next round, so a restart never adds one."""

    cluster: Cluster
    profile: Profile
    placer: Placer
    reservations: Reservations
    movable: Movable
    decide: Callable[[Decision], None]
    _due: deque[Shuffler] = field(default_factory=deque)
    _told: dict[int, set[tuple[str, str]]] = field(default_factory=dict)
    """By plugin, the UIDs of the pods that stayed in its last round, with the reasons."""

    def __post_init__(self) -> None:
        for plugin in self.profile.shufflers if self.profile.settings.shuffle else ():
            self.cluster.call_at(0, partial(self._schedule, plugin))

    def work(self) -> bool:
        """Make one round that is due. Returns False if there is none."""
        if not self._due:
            return False
        plugin = self._due.popleft()
        self.cluster.tell(self._schedule, plugin)
        with self.cluster.guarded(None):
            chosen = Round(self.cluster, self.placer, self.reservations, self.movable)
            with self.cluster.trial():
                plugin.shuffle(chosen)
            self._carry_out(chosen)
            self._tell_those_that_stay(plugin, chosen)
        return True

    def _schedule(self, plugin: Shuffler) -> None:
        if (when := plugin.next_round()) is not None:
            self.cluster.call_at(when, partial(self._due.append, plugin))

    def _carry_out(self, chosen: Round) -> None:
        for relocation, cause in chosen.moves:
            self.movable.moves.begin(relocation, ACTION, cause)
        for member, cause in chosen.evictions:
            self.cluster.mark_leaving(member)
            self.decide(Evict(member.pod, ACTION, "", "", cause=cause))
            if member.group and not member.group.live:
                self.reservations.reserve_stages(member.group, None)

    def _tell_those_that_stay(self, plugin: Shuffler, chosen: Round) -> None:
        told = self._told.get(id(plugin), set())
        for member, message in chosen.staying:
            if (member.uid, message) not in told:
                self.decide(Notice(PODS, member.pod, "NotEvicted", message))
        self._told[id(plugin)] = {(member.uid, message) for member, message in chosen.staying}
