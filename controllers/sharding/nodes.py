"""What the policies know of each node, kept current at a fixed cost for each change."""

from collections import Counter

from controllers.sharding.policies import Candidate, percent
from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Quantity, QuantityError, amount

_MIRROR = "kubernetes.io/config.mirror"


class Nodes:
    """Each method returns whether the change could move a node to another shard."""

    def __init__(self) -> None:
        self.candidates: dict[str, Candidate] = {}
        self._capacity: dict[str, int] = {}
        self._requested: Counter[str] = Counter()

    def node_changed(self, old: Node | None, new: Node | None) -> bool:
        if new:
            self._capacity[new.key] = _millicores(new.status.capacity.get("cpu", 0))
            return self._set(new.key, Candidate(new.metadata.labels, self._percent(new.key)))
        if old:
            del self.candidates[old.key], self._capacity[old.key]
        return True

    def pod_changed(self, old: Pod | None, new: Pod | None) -> bool:
        pod, more = new or old, _request(new) - _request(old)
        if not (pod and more):
            return False
        name = pod.spec.node_name  # it never changes once it is set
        self._requested[name] += more
        if not self._requested[name]:
            del self._requested[name]
        node = self.candidates.get(name)
        return node is not None and self._set(name, Candidate(node.labels, self._percent(name)))

    def _percent(self, name: str) -> int:
        capacity = self._capacity[name]
        return percent(self._requested[name] / capacity) if capacity > 0 else 0

    def _set(self, name: str, candidate: Candidate) -> bool:
        changed = self.candidates.get(name) != candidate
        self.candidates[name] = candidate
        return changed


def _request(pod: Pod | None) -> int:
    """As Volcano counts it, so that a takeover moves no node: the regular containers alone."""
    if not pod or not pod.spec.node_name or pod.finished or _MIRROR in pod.metadata.annotations:
        return 0
    return sum(_millicores(each.resources.requests.get("cpu", 0)) for each in pod.spec.containers)


def _millicores(quantity: Quantity) -> int:
    try:
        return amount("cpu", quantity)
    except QuantityError:
        return 0
