"""Binding claims that wait for their first consumer.

Placing a pod *books* a volume, or a node to provision for, for each such claim, and taking the pod
off cancels the booking. So the pods of one gang never count on the same volume, and a trial leaves
no trace. The booking is written just before the pod's bind, and kubelet waits for the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pyroclast.api.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    VOLUME_CLAIMS,
    VOLUMES,
    PersistentVolume,
    VolumeClaim,
)
from scheduler.arrays import Mask
from scheduler.engine.decisions import Patch
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.volumes.claims import Claims, claim_keys
from scheduler.plugins.predicates.volumes.reach import Reach
from scheduler.plugins.predicates.volumes.supply import Supply


@dataclass
class _Booking:
    node: str
    volume: PersistentVolume | None
    """None for one that is to be provisioned."""
    holders: set[str] = field(default_factory=set)
    writer: str = ""
    """The pod whose bind writes it."""


class Binding:
    def __init__(self, cluster: Cluster, claims: Claims, reach: Reach) -> None:
        self._supply = Supply(cluster, reach)
        self._cluster = cluster
        self._claims = claims
        self._reach = reach
        self._bookings: dict[str, _Booking] = {}
        self._taken: dict[str, str] = {}
        """The key of the claim for which each volume is booked."""
        self._final: dict[str, _Booking] = {}
        """Those given to a bind. They outlast a trial that lifts their pods and puts them back."""

    def checks(self, member: PodInfo) -> Iterator[Check]:
        open_claims = []
        for claim in self._claims.of(member.pod):
            why = f"out of reach of the volume of claim {claim.metadata.name}"
            if claim.bound:
                volume = self._cluster.objects(VOLUMES)[claim.spec.volume_name]
                yield Check(why, self._reach.by_affinity(volume), fixed=True)
            elif (node := claim.selected_node) is not None:
                yield Check(why, self._reach.only(node) & self._reach.provisionable(claim))
            elif booking := self._bookings.get(claim.key):
                yield Check(why, self._within_reach(claim, booking))
            else:
                open_claims.append(claim)
        for offer in self._supply.offers(open_claims, self._taken):
            yield Check(f"without a volume for claim {offer.claim.metadata.name}", offer.possible)

    def track(self, member: PodInfo, sign: int) -> None:
        if sign < 0:
            for key in claim_keys(member.pod):
                if booking := self._bookings.get(key):
                    booking.holders.discard(member.uid)
                    if not booking.holders:
                        self._cancel(key)
        elif member.ours and (undecided := self._undecided(member)):
            self._book(member, undecided)

    def prepare(self, member: PodInfo) -> Iterator[Patch]:
        for claim in self._undecided(member):
            booking = self._bookings.get(claim.key)
            if booking and (booking.writer == member.uid or booking.writer not in booking.holders):
                booking.writer, self._final[claim.key] = member.uid, booking
                yield _patch(claim, booking)

    def claim_changed(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if old is None:
            return
        if new is None or new.spec.volume_name or new.selected_node != old.selected_node:
            self._drop(old.key)
        if new is None:
            self._supply.restock(old.spec.volume_name)
        elif old.selected_node and new.selected_node is None and not new.spec.volume_name:
            why = f"the volume of claim {new.metadata.name} cannot be made on {old.selected_node}"
            for member in list(self._claims.users.get(old.key, {}).values()):
                if member.ours and member.bound and not member.leaving:
                    self._cluster.give_up(member, why)

    def volume_changed(self, name: str, volume: PersistentVolume | None) -> None:
        self._supply.restock(name)
        if (key := self._taken.get(name)) is None:
            return
        claim = self._claims.by_key[key]
        if volume and (volume.spec.claim_ref is None or volume.reserved_for(claim)):
            self._bookings[key].volume = volume
        else:
            self._drop(key)

    def _undecided(self, member: PodInfo) -> list[VolumeClaim]:
        claims = self._claims.of(member.pod)
        return [c for c in claims if self._claims.awaits_consumer(c) and c.selected_node is None]

    def _book(self, member: PodInfo, claims: list[VolumeClaim]) -> None:
        node = self._cluster.nodes.names[member.row]
        committed = member.group is not None and member.uid not in member.group.waiting
        for claim in claims:
            if committed and claim.key in self._final and claim.key not in self._bookings:
                self._open(claim.key, self._final[claim.key])
        unbooked = [claim for claim in claims if claim.key not in self._bookings]
        for offer in [] if member.bound else list(self._supply.offers(unbooked, self._taken)):
            self._open(offer.claim.key, _Booking(node, offer.on(member.row)))
        for claim in claims:
            if booking := self._bookings.get(claim.key):
                booking.holders.add(member.uid)

    def _open(self, key: str, booking: _Booking) -> None:
        self._bookings[key] = booking
        if booking.volume:
            self._taken[booking.volume.key] = key

    def _cancel(self, key: str) -> None:
        booking = self._bookings.pop(key, None)
        if booking and booking.volume:
            self._taken.pop(booking.volume.key, None)

    def _drop(self, key: str) -> None:
        """The stored objects have overtaken the booking."""
        self._cancel(key)
        self._final.pop(key, None)

    def _within_reach(self, claim: VolumeClaim, booking: _Booking) -> Mask:
        if booking.volume:
            return self._reach.by_affinity(booking.volume)
        return self._reach.once_made(claim, booking.node)


def _patch(claim: VolumeClaim, booking: _Booking) -> Patch:
    """It fails if another scheduler has chosen meanwhile. Nothing is undone if the bind fails:
    the volume may be bound or half made by then."""
    if booking.volume is None:
        selected = {"metadata": {"annotations": {SELECTED_NODE: booking.node}}}
        return Patch(VOLUME_CLAIMS, claim, selected, unchanged=True)
    meta, reserved = claim.metadata, booking.volume.spec.claim_ref is not None
    reference = {"apiVersion": "v1", "kind": VOLUME_CLAIMS.kind, "uid": meta.uid}
    body = {
        "metadata": {} if reserved else {"annotations": {BOUND_BY_CONTROLLER: "yes"}},
        "spec": {"claimRef": {**reference, "namespace": meta.namespace, "name": meta.name}},
    }
    return Patch(VOLUMES, booking.volume, body, unchanged=not reserved)
