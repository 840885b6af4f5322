"""What must outlast the process: evictions under way, and what plugins have learned."""

import json
from collections.abc import Callable

import msgspec

from pyroclast.api.meta import Json
from scheduler.engine.decisions import Decision, Evict
from scheduler.engine.profile import Profile
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservation, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo

_EVICTIONS = "evictions"
_CLAIMS = "claims"
_RECORD_AGAIN_AFTER = 10.0


class _Eviction(msgspec.Struct):
    uid: str
    """The beneficiary's PodGroup's."""
    victims: list[str]


class Checkpoint:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        reservations: Reservations,
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._historians = profile.historians
        self._reservations = reservations
        self._decide = decide
        self._recorded: Json = {}
        self._shown: Json | None = None

    def records(self) -> dict[str, Json]:
        """Those that have changed since the last call."""
        records = self._plugins_records()
        evictions = {
            group.key: {
                "uid": group.podgroup.metadata.uid,
                "victims": list(reservation.plan.awaited),
            }
            for group, reservation in self._reservations.by_group.items()
            if reservation.purpose is Purpose.EVICTION and group.podgroup
        }
        if evictions.keys() != self._recorded.keys() or any(
            not set(each["victims"]) <= set(self._recorded[key]["victims"])
            for key, each in evictions.items()
        ):
            records[_EVICTIONS] = self._recorded = evictions
        shown = self._reservations.stages | self._reservations.by_group
        reservations = {
            group.key: self._describe(reservation) for group, reservation in shown.items()
        }
        if reservations != self._shown:
            records[_CLAIMS] = self._shown = reservations
        return records

    def _plugins_records(self) -> dict[str, Json]:
        records = {}
        for name, historian in self._historians.items():
            try:
                if (record := historian.record()) is not None:
                    json.dumps(record)  # what cannot be stored is the plugin's error
                    records[name] = record
            except Exception as error:
                self._cluster.report(None, error)
                self._cluster.retry_at(self._cluster.now + _RECORD_AGAIN_AFTER)
        return records

    def _describe(self, reservation: Reservation) -> Json:
        """For people to look at. A claim is not restored from this: it is planned afresh."""
        nodes: dict[str, list[str]] = {
            self._cluster.nodes.names[row]: [] for row in reservation.reserved.nodes
        }
        for row, uuid in reservation.reserved.cards:
            nodes[self._cluster.nodes.names[row]].append(uuid)
        return {"purpose": reservation.purpose.value, "nodes": nodes}

    def restore(self, records: dict[str, Json]) -> None:
        """Finish the evictions that were begun."""
        for name, historian in self._historians.items():
            if name in records:
                self._cluster.tell(historian.recall, records[name])
        try:
            evictions = msgspec.convert(records.get(_EVICTIONS, {}), dict[str, _Eviction])
        except msgspec.ValidationError:
            return
        self._recorded = msgspec.to_builtins(evictions)
        for key, stored in evictions.items():
            group = self._cluster.groups.get(key)
            if group and group.podgroup and group.podgroup.metadata.uid == stored.uid:
                self._resume(group, stored.victims)

    def _resume(self, group: PodGroupInfo, victims: list[str]) -> None:
        """A claim without places makes the group go first, and plan afresh over its victims."""
        for uid in victims:
            victim = self._cluster.members.get(uid)
            if victim and victim.row != NOWHERE and not victim.leaving:
                self._cluster.mark_leaving(victim)
                self._decide(eviction(victim, group))
        self._reservations.grant(group, Purpose.EVICTION, Plan([], {}, {}))


def eviction(victim: PodInfo, beneficiary: PodGroupInfo) -> Evict:
    queue = beneficiary.queue
    action = "preempt" if victim.group and victim.group.queue is queue else "reclaim"
    return Evict(victim.pod, action, beneficiary.key, queue.name if queue else "")
