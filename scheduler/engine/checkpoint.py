"""What must outlast the process: evictions and moves under way, and what plugins have learned."""

import json
from collections.abc import Callable

from pyroclast.api.scheduler_state import (
    EVICTIONS,
    RESERVATIONS,
    VICTIMS,
    Records,
    StoredEviction,
    StoredReservation,
    StoredVictim,
)
from scheduler.engine.actions.consolidate.action import Consolidate
from scheduler.engine.actions.preempt import eviction
from scheduler.engine.decisions import Decision
from scheduler.engine.profile import Profile
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservation, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import NOWHERE, PodGroupInfo

_RECORD_AGAIN_AFTER = 10.0
_MOST_VICTIMS = 1000
"""Only so many groups' counts of evictions are stored, the latest, since a ConfigMap is small."""


class Checkpoint:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        reservations: Reservations,
        consolidate: Consolidate,
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._checkpointers = profile.historians
        self._reservations = reservations
        self._consolidate = consolidate
        self._decide = decide
        self._version = -1
        self._evictions: dict[str, StoredEviction] = {}
        self._victims: dict[PodGroupInfo, StoredVictim] = {}
        self._shown: dict[str, StoredReservation] | None = None

    def records(self) -> Records:
        """The records to store: those that have changed since the last call."""
        records = self._plugins_records() | self._consolidate.records()
        reservations = self._reservations
        if self._version == reservations.version:
            return records
        self._version = reservations.version
        evictions = {
            group.key: StoredEviction(group.podgroup.metadata.uid, list(reservation.plan.awaited))
            for group, reservation in reservations.by_group.items()
            if reservation.purpose is Purpose.EVICTION
            and group.podgroup
            and not self._consolidate.consolidations.made(group)
        }
        if evictions.keys() != self._evictions.keys() or any(
            not set(each.victims) <= set(self._evictions[key].victims)
            for key, each in evictions.items()
        ):
            self._evictions = evictions
            records |= EVICTIONS.record(evictions) | self._victims_record()
        by_group = reservations.stages | reservations.by_group
        shown = {group.key: self._describe(each) for group, each in by_group.items()}
        if shown != self._shown:
            self._shown = shown
            records |= RESERVATIONS.record(shown)
        return records

    def _victims_record(self) -> Records:
        """It is written along with the evictions under way, so it costs no write of its own."""
        victims, groups = self._victims, self._cluster.groups
        for key in self._evictions:
            for member in self._reservations.by_group[groups[key]].plan.awaited.values():
                if (group := member.group) and group.podgroup and group.times_evicted:
                    victims.pop(group, None)
                    victims[group] = StoredVictim(group.podgroup.metadata.uid, group.times_evicted)
        latest = [group for group in victims if group.podgroup][-_MOST_VICTIMS:]
        self._victims = {group: victims[group] for group in latest}
        return VICTIMS.record({group.key: victims[group] for group in latest}) if victims else {}

    def _plugins_records(self) -> Records:
        records = {}
        for name, plugin in self._checkpointers.items():
            try:
                if (record := plugin.record()) is not None:
                    json.dumps(record)  # what cannot be stored is the plugin's error
                    records[name] = record
            except Exception as error:
                self._cluster.report(None, error)
                self._cluster.step_at(self._cluster.now + _RECORD_AGAIN_AFTER)
        return records

    def _describe(self, reservation: Reservation) -> StoredReservation:
        nodes: dict[str, list[str]] = {
            self._cluster.nodes.names[row]: [] for row in reservation.reserved.nodes
        }
        for _, row, device in reservation.reserved.devices:
            nodes[self._cluster.nodes.names[row]].append(device)
        return StoredReservation(reservation.purpose.value, nodes)

    def restore(self, records: Records) -> None:
        """Finish the evictions and moves that were begun, and reserve for the same groups."""
        for name, plugin in self._checkpointers.items():
            if name in records:
                self._cluster.tell(plugin.recall, records[name])
        self._consolidate.restore(records)
        for key, victim in VICTIMS.read(records).items():
            if group := self._group(key, victim.uid):
                group.times_evicted, self._victims[group] = victim.times, victim
        self._evictions = EVICTIONS.read(records)
        for key, stored in self._evictions.items():
            if group := self._group(key, stored.uid):
                self._resume(group, stored.victims)
        self._reservations.inherited = [
            self._cluster.groups[key]
            for key, reservation in RESERVATIONS.read(records).items()
            if reservation.purpose == Purpose.STARVATION.value and key in self._cluster.groups
        ]

    def _group(self, key: str, uid: str) -> PodGroupInfo | None:
        group = self._cluster.groups.get(key)
        return group if group and group.podgroup and group.podgroup.metadata.uid == uid else None

    def _resume(self, group: PodGroupInfo, victims: list[str]) -> None:
        """An empty reservation makes the group go first, and plan afresh over its victims."""
        for uid in victims:
            victim = self._cluster.members.get(uid)
            if victim and victim.row != NOWHERE and not victim.leaving:
                self._cluster.mark_leaving(victim)
                self._decide(eviction(victim, group))
        self._reservations.grant(group, Purpose.EVICTION, Plan([], {}, {}))
        self._cluster.emit(GroupChanged(group))
