"""Which GPUs each pod has through ResourceClaims. A claim forgets that as soon as the pod ends."""

from collections import Counter, deque
from typing import NamedTuple

from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.api.resource_claims import Allocation, ResourceClaim
from pyroclast.api.wording import ONE_GPU
from pyroclast.gpus.claimed import ClaimedGpus
from pyroclast.gpus.shares import model_name
from pyroclast.usage.record import ReservedClaim

_REMEMBERED = 900
"""Seconds for which it is remembered that a claim was reserved for a pod."""

_Key = tuple[str, str]
"""A pod's UID and a claim's name."""


class _Reserved(NamedTuple):
    claim_id: str
    allocation: Allocation


class PodGpus(NamedTuple):
    """Whole GPUs by model."""

    own: dict[str, float]
    shared: dict[str, dict[str, float]]
    """By the end of its UID, each claim that the pod names itself, as other pods may too."""


class Claims:
    def __init__(self) -> None:
        self.gpus = ClaimedGpus()
        self._reserved: dict[_Key, _Reserved] = {}
        self._released: deque[tuple[int, _Key, _Reserved]] = deque()
        self._unbilled: set[_Key] = set()

    def changed(self, old: ResourceClaim | None, new: ResourceClaim | None, now: int) -> None:
        before, after = _reservations(old), _reservations(new)
        self._unbilled.update(key for key in after if key not in self._reserved)
        self._reserved |= before | after
        self._released += [(now, key, each) for key, each in before.items() if key not in after]

    def forget_released(self, now: int) -> None:
        while self._released and self._released[0][0] < now - _REMEMBERED:
            _, key, last = self._released.popleft()
            if self._reserved.get(key) is last:
                del self._reserved[key]
                self._unbilled.discard(key)

    def bound(self, pod: Pod) -> None:
        if self._unbilled:
            self._unbilled.difference_update((pod.metadata.uid, name) for name in _claims_of(pod))

    def unbilled(self) -> list[ReservedClaim]:
        """The claims whose pods have not been seen bound, which a new leader may find cleared."""
        return [ReservedClaim(*key, *self._reserved[key]) for key in sorted(self._unbilled)]

    def recall(self, stored: list[ReservedClaim], now: int) -> None:
        for each in stored:
            if (key := (each.pod_uid, each.name)) not in self._reserved:
                self._reserved[key] = _Reserved(each.claim_id, each.allocation)
                self._released.append((now, key, self._reserved[key]))
                self._unbilled.add(key)

    def knows(self, pod: Pod) -> bool:
        return all((pod.metadata.uid, name) in self._reserved for name in _claims_of(pod))

    def of(self, pod: Pod) -> PodGpus:
        own: Counter[str] = Counter()
        shared = {}
        for name, may_be_shared in _claims_of(pod).items():
            if reserved := self._reserved.get((pod.metadata.uid, name)):
                held = Counter[str]() if may_be_shared else own
                for model, amount in self.gpus.held_by(reserved.allocation):
                    held[model_name(model)] += amount
                if may_be_shared and held:
                    shared[reserved.claim_id] = _in_gpus(held)
        return PodGpus(_in_gpus(own), shared)


def from_device_plugins(pod: Pod, request: Amounts) -> Amounts:
    """The request without the extended resources that a claim serves."""
    if (status := pod.status.extended_resource_claim_status) is None:
        return request
    served = {each.resource_name for each in status.request_mappings}
    return {name: value for name, value in request.items() if name not in served}


def _claims_of(pod: Pod) -> dict[str, bool]:
    """By name, whether other pods may have the claim too."""
    made = [each.resource_claim_name for each in pod.status.resource_claim_statuses]
    if status := pod.status.extended_resource_claim_status:
        made.append(status.resource_claim_name)
    named = filter(None, (each.resource_claim_name for each in pod.spec.resource_claims))
    return dict.fromkeys(filter(None, made), False) | dict.fromkeys(named, True)


def _reservations(claim: ResourceClaim | None) -> dict[_Key, _Reserved]:
    if claim is None or claim.status.allocation is None:
        return {}
    meta = claim.metadata
    reserved = _Reserved(meta.uid[-12:], claim.status.allocation)
    return {(each.uid, meta.name): reserved for each in claim.status.reserved_for}


def _in_gpus(millionths: Counter[str]) -> dict[str, float]:
    return {model: value / ONE_GPU for model, value in millionths.items()}
