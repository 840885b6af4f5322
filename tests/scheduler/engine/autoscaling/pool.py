"""A world with one pool of nodes, which grows as cluster-autoscaler would make it."""

from collections import Counter

from pyroclast.api.core import NODES
from pyroclast.api.quantity import add_amounts, amounts
from pyroclast.api.requests import pod_request
from scheduler.runtime.conditions import pod_status
from tests.scheduler.world import World

SCAN, START_UP = 10, 120
GPU = "nvidia.com/gpu"
NODE = {"cpu": 32_000, "memory": 128 * 2**30, GPU: 8, "pods": 110}


def gpus(count):
    return {"cpu": 1, "limits": {GPU: count}}


class PoolWorld(World):
    """With `known`, the engine is told of the autoscaler and of its limit."""

    def __init__(self, configuration=None, *, size=0, most=100, known=True):
        self.most, self.known = most, known
        self.size = self.coming = 0
        self.scale_ups = []
        super().__init__(configuration)
        self.add(size)
        self.later(SCAN, self._scan)

    def restart(self, configuration=None):
        super().restart(configuration)
        self._publish()

    def add(self, count):
        for _ in range(count):
            self.node(f"node-{self.size}", cpu=32, cards=8, protocol="nvidia")
            self.size += 1
        self._publish()

    @property
    def wanted(self):
        return self.engine.parts.autoscaling.wanted

    def reason(self, pod):
        """What the scheduler would write on the pod, if anything."""
        patch = pod_status(pod, self.engine.status(pod.group_key), None, self.now) or {}
        return patch.get("conditions", [{}])[0].get("reason")

    def reasons(self):
        return Counter(self.reason(pod) for pod in self.pods() if not pod.spec.node_name)

    def _publish(self):
        if self.known:
            self.engine.use_autoscaler(self.most - self.size, self.now)

    def _scan(self):
        """Pods go on the first node with room, also on one that is still starting."""
        self.later(SCAN, self._scan)
        nodes = self.objects[NODES]
        free = {name: amounts(node.status.allocatable) for name, node in nodes.items()}
        asked = []
        for pod in self.pods():
            if pod.spec.node_name and not pod.finished:
                add_amounts(free[pod.spec.node_name], pod_request(pod.spec), -1)
            elif not pod.spec.node_name and self.reason(pod) == "Unschedulable":
                asked.append(pod_request(pod.spec))
        for each in self.wanted.placeholders if self.wanted else ():
            asked += [each.requests] * each.replicas
        rooms = [*free.values(), *(dict(NODE) for _ in range(self.coming))]
        before = len(rooms)
        for request in asked:
            if not any(_takes(room, request) for room in rooms) and len(rooms) < self.most:
                rooms += [room] if _takes(room := dict(NODE), request) else []
        if added := len(rooms) - before:
            self.scale_ups.append(added)
            self.coming += added
            self.later(START_UP, lambda: self._arrive(added))

    def _arrive(self, count):
        self.coming -= count
        self.add(count)


def _takes(room, request):
    if fits := all(value <= room.get(name, 0) for name, value in request.items()):
        add_amounts(room, request, -1)
    return fits
