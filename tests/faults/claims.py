"""The checker's rules on dynamic resource allocation. It imports nothing of Pyroclast.

Two schedulers may write the same device into two claims, as long as one gives way before it binds.
"""

from tests.faults import world as w
from tests.faults.world import name, uid


class ClaimRules:
    """Each rule yields its violations."""

    def __init__(self, world, seen):
        self._world = world
        self._seen = seen

    def judge(self, old, new):
        if new and new["kind"] == "ResourceClaim" and w.allocated(old) != w.allocated(new):
            yield from self._allocation(old, new)
        elif new and new["kind"] == "Pod" and w.newly_bound(old, new):
            yield from self._bound(new)

    def unsettled(self):
        for claim in filter(w.allocated, self._world.all("ResourceClaim")):
            yield f"orphan: claim {name(claim)} still has {w.allocated(claim)}"

    def _allocation(self, old, new):
        self._seen["claims allocated"] += bool(w.allocated(new))
        if w.allocated(old) and any(w.owner(new) == uid(pod) for pod in self._world.holders()):
            pod = self._pod_of(new)
            if not w.leaving(pod):
                yield f"device: running pod {name(pod)} lost {w.allocated(old)}"
        for other in self._world.all("ResourceClaim"):
            if other is not new and (both := w.allocated(new) & w.allocated(other)):
                pods = self._pod_of(new), self._pod_of(other)
                if all(pods) and len(set(map(w.scheduler_of, pods))) > 1:
                    self._seen["devices that both shards chose"] += 1
                elif all(pods):
                    yield f"device: claims {name(new)} and {name(other)} both have {both}"

    def _pod_of(self, claim):
        return next((pod for pod in self._world.all("Pod") if uid(pod) == w.owner(claim)), None)

    def _bound(self, pod):
        claims = self._world.claims_of(pod)
        ready = [
            claim
            for claim in claims
            if w.allocated(claim)
            and any(each["uid"] == uid(pod) for each in claim["status"].get("reservedFor", ()))
        ]
        if len(ready) != len(pod["spec"].get("resourceClaims", ())):
            yield f"device: pod {name(pod)} was bound before its claims were allocated to it"
        own = self._world.claimed_by(pod)
        for device in own:
            if self._world.devices[device].node not in (None, w.node_of(pod)):
                yield f"device: pod {name(pod)} cannot reach {device} from node {w.node_of(pod)}"
        for other in self._world.holders():
            if other is not pod and (both := own & self._world.claimed_by(other)):
                yield f"device: pods {name(pod)} and {name(other)} both have {both}"
