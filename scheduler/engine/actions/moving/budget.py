"""The recent moves. They limit how many more may begin, and which pods may move again."""

from pyroclast.api.scheduler_state import PAST_MOVES, PastMove, Records
from scheduler.engine.profile import Settings
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_HOUR = 3600.0


def owner_of(member: PodInfo) -> str:
    """The pod's controller as `namespace/kind/name`; empty if it has none."""
    meta = member.pod.metadata
    return f"{meta.namespace}/{owner.kind}/{owner.name}" if (owner := meta.controller) else ""


class MoveBudget:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.past: dict[str, PastMove] = {}
        """By the UID of the pod that was moved."""
        self._cluster = cluster
        self._settings = settings
        self._by_owner: dict[str, list[PastMove]] = {}
        self._by_beneficiary: dict[str, list[PastMove]] = {}
        self._unstored = False

    def left(self) -> int:
        """How many more pods may be moved now."""
        since = self._cluster.now - _HOUR
        spent = sum(each.at > since for each in self.past.values())
        return max(0, self._settings.moves_per_hour - spent)

    def spend(self, member: PodInfo, group: PodGroupInfo, beneficiary: str) -> None:
        """Count the move of one of the group's pods."""
        now = self._cluster.now
        since = now - max(_HOUR, self._settings.move_cooldown)
        self.past = {uid: each for uid, each in self.past.items() if each.at > since}
        newest = max(each.pod.metadata.created for each in group.members.values())
        self.past[member.uid] = PastMove(now, member.pod.key, owner_of(member), newest, beneficiary)
        self._index()
        self._unstored = True

    def note_outcome(self, uid: str, outcome: str, replacement: str = "") -> None:
        if past := self.past.get(uid):
            past.outcome, past.replacement, self._unstored = outcome, replacement, True

    def is_cooling_down(self, member: PodInfo) -> bool:
        """Whether a recent move was this pod's, made it, or was made for its group."""
        since = self._cluster.now - self._settings.move_cooldown
        own = self.past.get(member.uid)
        moves = [own] if own else []
        moves += self._by_beneficiary.get(member.pod.group_key or "", ())
        for each in self._by_owner.get(owner_of(member), ()):
            if member.uid == each.replacement or member.pod.metadata.created > each.newest:
                moves.append(each)
        return any(each.at > since for each in moves)

    def records(self) -> Records:
        """The record to store, if it has changed since the last call."""
        unstored, self._unstored = self._unstored, False
        return PAST_MOVES.record(self.past) if unstored else {}

    def restore(self, records: Records) -> None:
        self.past = PAST_MOVES.read(records)
        self._index()

    def _index(self) -> None:
        self._by_owner, self._by_beneficiary = {}, {}
        for each in self.past.values():
            self._by_owner.setdefault(each.owner, []).append(each)
            self._by_beneficiary.setdefault(each.beneficiary, []).append(each)
