"""Frees the devices of a claim that only waiting pods of ours hold. Nothing else would.

After a failed attempt that is done at once. A claim that is found so, as after a restart, is left
for a moment, in which its pod may be placed with the devices that it has.
"""

from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS, ResourceClaim
from scheduler.devices.dra import extended, writes
from scheduler.devices.dra.followed import Followed
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.ledger import ClaimUse
from scheduler.devices.dra.requests import Requests
from scheduler.devices.kind import PodRecord
from scheduler.devices.recording import ObjectWrite

_CHANCE_TO_BE_PLACED = 2.0
_AFTER_A_FAILURE = 5.0


class Stranded:
    def __init__(self, host: Host, pods: Followed, requests: Requests) -> None:
        self.due: dict[str, float] = {}
        """By claim, when it is to be released."""
        self.releasing: set[str] = set()
        self.without_pods: dict[str, None] = {}
        """Claims that waiting pods name, and that are allocated but reserved for nothing."""
        self._host = host
        self._pods = pods
        self._requests = requests
        self._claims = host.objects(RESOURCE_CLAIMS)

    def review(self, key: str, claim: ResourceClaim | None, use: ClaimUse) -> ObjectWrite | None:
        """The write that releases the claim, if it is time for that."""
        pods = self._requests.pods_of_claim.get(key, {}).items()
        waiting = {uid: each for uid, each in pods if each.ours and each.row < 0 and not each.bound}
        self.without_pods.pop(key, None)
        left_over = any(self._is_left_over(key, each) for each in waiting.values())
        if not (claim and waiting and self._is_stranded(claim, use, waiting, left_over=left_over)):
            self.due.pop(key, None)
            return None
        now = self._host.now
        if self.due.setdefault(key, now if left_over else now + _CHANCE_TO_BE_PLACED) > now:
            return None
        del self.due[key]
        self.releasing.add(key)
        self._pods.outdate(waiting)
        if left_over and not claim.status.reserved_for:
            return writes.delete(claim)
        return writes.release(
            claim, [m.pod for m in waiting.values()], keep_devices=bool(use.users)
        )

    def write_failed(self, key: str) -> None:
        if key in self.releasing:
            self.releasing.remove(key)
            self.due[key] = self._host.now + _AFTER_A_FAILURE

    def is_going(self, key: str, member: PodRecord) -> bool:
        """Whether the pod must wait until the claim has been released."""
        return key in self.releasing or self._is_left_over(key, member)

    def _is_left_over(self, key: str, member: PodRecord) -> bool:
        """A claim for extended resources is never used again: another node may need another."""
        return key in self._claims and key == extended.claim_key(member.pod)

    def _is_stranded(
        self, claim: ResourceClaim, use: ClaimUse, waiting: dict[str, PodRecord], *, left_over: bool
    ) -> bool:
        if any(each.uid in waiting for each in claim.status.reserved_for):
            return True
        if use.users or claim.status.reserved_for or claim.metadata.deletion_timestamp:
            return False
        where = use.stored.nodes if use.stored and FINALIZER in claim.metadata.finalizers else None
        if left_over or where is None:
            return left_over
        # Somebody may have meant it to be allocated ahead, so it stays while its node can be used.
        self.without_pods[claim.key] = None
        nodes = (node for node in self._host.nodes.objects if node and not node.spec.unschedulable)
        return not any(where.matches(node.key, node.metadata.labels) for node in nodes)
