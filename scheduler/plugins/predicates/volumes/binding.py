"""Binding claims that wait for their first consumer.

As in kube-scheduler, placing a pod *assumes* a volume, or a node to provision one for, for each
such PVC. Removing the pod cancels that. So two pods of a gang never get the same volume, and a
placement can be rolled back. The choice is written just before the pod's bind, and kubelet then
waits until the volume is bound.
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
from scheduler.engine.state.events import PodStuck
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.volumes.claims import Claims, claim_keys
from scheduler.plugins.predicates.volumes.reach import Reach
from scheduler.plugins.predicates.volumes.supply import Supply


@dataclass
class _Assumption:
    node: str
    volume: PersistentVolume | None
    """None if a volume is to be provisioned."""
    holders: set[str] = field(default_factory=set)
    writer: str = ""
    """The UID of the pod whose bind writes this choice to the API server."""


class Binding:
    def __init__(self, cluster: Cluster, claims: Claims, reach: Reach) -> None:
        self._supply = Supply(cluster, reach)
        self._cluster = cluster
        self._claims = claims
        self._reach = reach
        self._assumed: dict[str, _Assumption] = {}
        self._taken: dict[str, str] = {}
        """The key of the claim for which each volume is assumed."""
        self._committed: dict[str, _Assumption] = {}
        """Choices already handed to a bind. They are kept if a plan removes and restores a pod."""

    def checks(self, member: PodInfo) -> Iterator[Check]:
        open_claims = []
        for claim in self._claims.of(member.pod):
            why = f"out of reach of the volume of claim {claim.metadata.name}"
            if claim.bound:
                volume = self._cluster.objects(VOLUMES)[claim.spec.volume_name]
                yield Check(why, self._reach.by_affinity(volume), fixed=True)
            elif (node := claim.selected_node) is not None:
                yield Check(why, self._reach.only(node) & self._reach.provisionable(claim))
            elif assumption := self._assumed.get(claim.key):
                yield Check(why, self._accessible_nodes(claim, assumption))
            else:
                open_claims.append(claim)
        for offer in self._supply.offers(open_claims, self._taken):
            yield Check(f"without a volume for claim {offer.claim.metadata.name}", offer.possible)

    def track(self, member: PodInfo, sign: int) -> None:
        if sign < 0:
            for key in claim_keys(member.pod):
                if assumption := self._assumed.get(key):
                    assumption.holders.discard(member.uid)
                    if not assumption.holders:
                        self._cancel(key)
        elif member.ours and (undecided := self._undecided(member)):
            self._assume(member, undecided)

    def prepare(self, member: PodInfo) -> Iterator[Patch]:
        for claim in self._undecided(member):
            assumption = self._assumed.get(claim.key)
            if assumption and (
                assumption.writer == member.uid or assumption.writer not in assumption.holders
            ):
                assumption.writer, self._committed[claim.key] = member.uid, assumption
                yield _patch(claim, assumption)

    def claim_changed(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if old is None:
            return
        if new is None or new.spec.volume_name or new.selected_node != old.selected_node:
            self._discard(old.key)
        if new is None:
            self._supply.restock(old.spec.volume_name)
        elif old.selected_node and new.selected_node is None and not new.spec.volume_name:
            why = f"the volume of claim {new.metadata.name} cannot be made on {old.selected_node}"
            for member in list(self._claims.users.get(old.key, {}).values()):
                if member.ours and member.bound and not member.leaving:
                    self._cluster.emit(PodStuck(member, why))

    def volume_changed(self, name: str, volume: PersistentVolume | None) -> None:
        self._supply.restock(name)
        if (key := self._taken.get(name)) is None:
            return
        claim = self._claims.by_key[key]
        if volume and (volume.spec.claim_ref is None or volume.reserved_for(claim)):
            self._assumed[key].volume = volume
        else:
            self._discard(key)

    def _undecided(self, member: PodInfo) -> list[VolumeClaim]:
        claims = self._claims.of(member.pod)
        return [c for c in claims if self._claims.awaits_consumer(c) and c.selected_node is None]

    def _assume(self, member: PodInfo, claims: list[VolumeClaim]) -> None:
        node = self._cluster.nodes.names[member.row]
        committed = member.group is not None and member.uid not in member.group.waiting
        for claim in claims:
            if committed and claim.key in self._committed and claim.key not in self._assumed:
                self._add(claim.key, self._committed[claim.key])
        unassumed = [claim for claim in claims if claim.key not in self._assumed]
        for offer in [] if member.bound else list(self._supply.offers(unassumed, self._taken)):
            self._add(offer.claim.key, _Assumption(node, offer.on(member.row)))
        for claim in claims:
            if assumption := self._assumed.get(claim.key):
                assumption.holders.add(member.uid)

    def _add(self, key: str, assumption: _Assumption) -> None:
        self._assumed[key] = assumption
        if assumption.volume:
            self._taken[assumption.volume.key] = key

    def _cancel(self, key: str) -> None:
        assumption = self._assumed.pop(key, None)
        if assumption and assumption.volume:
            self._taken.pop(assumption.volume.key, None)

    def _discard(self, key: str) -> None:
        """Forget an assumption, because the claim or the volume has changed on the API server."""
        self._cancel(key)
        self._committed.pop(key, None)

    def _accessible_nodes(self, claim: VolumeClaim, assumption: _Assumption) -> Mask:
        if assumption.volume:
            return self._reach.by_affinity(assumption.volume)
        return self._reach.once_made(claim, assumption.node)


def _patch(claim: VolumeClaim, assumption: _Assumption) -> Patch:
    """The write that stores the choice. It fails if another scheduler has chosen meanwhile.

    It is not undone if the bind fails, since the volume may be bound or partly provisioned by then.
    """
    if assumption.volume is None:
        selected = {"metadata": {"annotations": {SELECTED_NODE: assumption.node}}}
        return Patch(VOLUME_CLAIMS, claim, selected, unchanged=True)
    meta, reserved = claim.metadata, assumption.volume.spec.claim_ref is not None
    reference = {"apiVersion": "v1", "kind": VOLUME_CLAIMS.kind, "uid": meta.uid}
    body = {
        "metadata": {} if reserved else {"annotations": {BOUND_BY_CONTROLLER: "yes"}},
        "spec": {"claimRef": {**reference, "namespace": meta.namespace, "name": meta.name}},
    }
    return Patch(VOLUMES, assumption.volume, body, unchanged=not reserved)
