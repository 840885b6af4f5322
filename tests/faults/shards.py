"""The checker's rules on shards. It imports nothing of Pyroclast.

The limits of nodes, GPUs, queues and users are checked at every bind, whichever scheduler made it.
"""

from collections import defaultdict

from tests.faults import world as w
from tests.faults.world import name


class ShardRules:
    """Each rule yields its violations."""

    def __init__(self, world, seen):
        self._world = world
        self._seen = seen
        self._ever_desired = defaultdict(set)
        self._last_user = {}

    def judge(self, old, new):
        if new and new["kind"] == "NodeShard":
            self._ever_desired[name(new)] |= set(new["spec"]["nodesDesired"])
            yield from self._taken(new)
        elif new and new["kind"] == "Pod" and w.newly_bound(old, new) and self._ever_desired:
            yield from self._bound(new)

    def unsettled(self):
        for shard in self._world.all("NodeShard"):
            if differing := w.nodes_in_use(shard) ^ set(shard["spec"]["nodesDesired"]):
                yield f"shard: {name(shard)} has yet to take or give back {sorted(differing)}"

    def _taken(self, shard):
        for node in w.nodes_in_use(shard):
            if node not in self._ever_desired[name(shard)]:
                yield f"shard: {name(shard)} took node {node}, which it was never given"

    def _bound(self, pod):
        scheduler, node = w.scheduler_of(pod), w.node_of(pod)
        if node not in w.nodes_in_use(self._world.get("NodeShard", scheduler)):
            yield f"shard: pod {name(pod)} was bound to node {node}, outside shard {scheduler}"
        self._seen["nodes used by the other shard"] += (
            self._last_user.get(node, scheduler) != scheduler
        )
        self._last_user[node] = scheduler
        limited = {name(q) for q in self._world.queues_over(pod) if q["spec"].get("capability")}
        theirs = (each for each in self._world.holders() if w.scheduler_of(each) != scheduler)
        shared = any(name(q) in limited for each in theirs for q in self._world.queues_over(each))
        self._seen["binds under a limit that shards share"] += shared
