"""Which volume each waiting claim would get on each node: an existing one, or a new one."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyroclast.api.meta import object_key
from pyroclast.api.storage import VOLUME_CLAIMS, VOLUMES, PersistentVolume, VolumeClaim
from scheduler.arrays import Ints, Mask
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.predicates.volumes.reach import Reach, size, wanted_size

_NEW = -1


class Offer(NamedTuple):
    claim: VolumeClaim
    possible: Mask
    volumes: list[PersistentVolume]
    choice: Ints
    """For each node, an index into `volumes`."""

    def on(self, row: int) -> PersistentVolume | None:
        """None for a volume that must be provisioned."""
        return None if self.choice[row] == _NEW else self.volumes[self.choice[row]]


class _Candidate(NamedTuple):
    size: int
    volume: PersistentVolume
    rows: Ints


def _compatible(volume: PersistentVolume, claim: VolumeClaim) -> bool:
    return (
        volume.spec.volume_mode == claim.spec.volume_mode
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        and volume.metadata.deletion_timestamp is None
    )


def _available_for(volume: PersistentVolume, claim: VolumeClaim) -> bool:
    selector = claim.spec.selector
    return (
        volume.spec.claim_ref is None
        and volume.status.phase == "Available"
        and set(claim.spec.access_modes).issubset(volume.spec.access_modes)
        and (selector is None or selector.matches(volume.metadata.labels))
    )


class Supply:
    def __init__(self, cluster: Cluster, reach: Reach) -> None:
        self._nodes = cluster.nodes
        self._volumes = cluster.objects(VOLUMES)
        self._claims = cluster.objects(VOLUME_CLAIMS)
        self._reach = reach
        self._candidates: dict[str, list[_Candidate]] = {}
        self._rows: dict[str, Ints] = {}
        self._as_of = (0, 0)

    def restock(self, volume_name: str) -> None:
        """Clear the caches, because the volume has changed or a claim has released it."""
        self._candidates.clear()
        self._rows.pop(volume_name, None)

    def offers(self, claims: Sequence[VolumeClaim], taken: Container[str]) -> Iterator[Offer]:
        """The smallest claim chooses first, and takes the smallest volume that will do."""
        used: dict[str, Ints] = {}
        for claim in sorted(claims, key=wanted_size):
            suitable, reserved = self._suitable(claim, taken)
            choice = np.full(self._nodes.size, _NEW)
            for index, (_, volume, rows) in enumerate(suitable):
                rows = rows[choice[rows] == _NEW]
                earlier = used.get(volume.key)
                if earlier is not None:
                    rows = np.setdiff1d(rows, earlier)
                choice[rows] = index
                used[volume.key] = rows if earlier is None else np.concatenate((rows, earlier))
            possible = choice != _NEW
            if not reserved:
                possible |= self._reach.provisionable(claim)
            yield Offer(claim, possible, [each.volume for each in suitable], choice)

    def _suitable(self, claim: VolumeClaim, taken: Container[str]) -> tuple[list[_Candidate], bool]:
        """The volumes that suit the claim, and whether one is pre-bound and so the only choice."""
        wanted, suitable = wanted_size(claim), []
        for each in self._unbound(claim.class_name):
            if each.size >= wanted and _compatible(each.volume, claim):
                if each.volume.reserved_for(claim):
                    return [each], True
                if _available_for(each.volume, claim) and each.volume.key not in taken:
                    suitable.append(each)
        return suitable, False

    def _unbound(self, class_name: str) -> list[_Candidate]:
        """The unbound volumes of a StorageClass, smallest first."""
        if self._as_of != (now := (self._nodes.described, self._nodes.size)):
            self._candidates, self._rows, self._as_of = {}, {}, now
        if class_name not in self._candidates:
            volumes = (each for each in self._volumes.values() if each.class_name == class_name)
            candidates = [
                _Candidate(size(each.spec.capacity.get("storage")), each, self._rows_of(each))
                for each in volumes
                if self._unclaimed(each)
            ]
            self._candidates[class_name] = sorted(
                candidates, key=lambda each: (each.size, each.volume.key)
            )
        return self._candidates[class_name]

    def _unclaimed(self, volume: PersistentVolume) -> bool:
        """Checks the claim and not the phase: a volume turns Bound before its claim is updated."""
        ref = volume.spec.claim_ref
        claim = self._claims.get(object_key(ref.namespace, ref.name)) if ref else None
        return claim is None or claim.spec.volume_name != volume.key

    def _rows_of(self, volume: PersistentVolume) -> Ints:
        if volume.key not in self._rows:
            self._rows[volume.key] = np.flatnonzero(self._reach.by_affinity(volume))
        return self._rows[volume.key]
