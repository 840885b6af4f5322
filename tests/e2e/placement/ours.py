"""Asking the engine on which nodes each waiting pod could go."""

from collections import Counter

from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES, Queue, QueueStatus
from pyroclast.kube.errors import NotFoundError
from scheduler.config.assembly import assemble
from scheduler.config.parsing import default_text
from scheduler.engine.decisions import Bind
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.work import NOWHERE
from scheduler.plugins.predicates import Predicates
from tests.e2e.placement.cases import SCHEDULER


def _stored(client, resource):
    try:
        return client.list(resource)
    except NotFoundError:
        assert resource.optional
        return []


class Ours:
    """The engine under the default configuration, told of all that is stored."""

    def __init__(self, client):
        self.engine = assemble(default_text(), scheduler_names=(SCHEDULER,)).engine
        self.placer = Placer(self.engine.cluster, self.engine.profile)
        self.probes = {}
        self.tell(QUEUES, None, Queue(ObjectMeta(name="default"), status=QueueStatus("Open")))
        for resource in (*Predicates.watches, NODES, PODS):
            for each in _stored(client, resource):
                if resource is PODS and each.spec.scheduler_name == SCHEDULER:
                    self.probes[each.key] = each
                else:
                    self.tell(resource, None, each)

    def tell(self, resource, old, new):
        self.engine.observe(resource, old, new, 1.0)

    def verdict(self, key, nodes):
        """Those of `nodes` on which the pod could go, and the one to which it is bound, if any."""
        pod, cluster = self.probes[key], self.engine.cluster
        group = PodGroup(pod.metadata)
        annotations = {names.GROUP_NAME: pod.metadata.name}
        pod = replace(pod, metadata=replace(pod.metadata, annotations=annotations))
        self.tell(POD_GROUPS, None, group)
        self.tell(PODS, None, pod)
        member = cluster.members[pod.metadata.uid]
        allowed = {name for name in nodes if self.placer.fits_on(member, cluster.nodes.rows[name])}
        outcome = self.engine.step(1.0)
        chosen = next((each.node for each in outcome.decisions if isinstance(each, Bind)), None)
        if pod.spec.resource_claims and member.row != NOWHERE:  # its bind waits for the claims
            chosen = cluster.nodes.names[member.row]
        self.tell(PODS, pod, None)
        self.tell(POD_GROUPS, group, None)
        for write in outcome.writes:
            self.engine.write_failed(write, "it was not sent", 1.0)
        self.engine.step(1.0)
        return allowed, chosen

    def compare(self, theirs, clusters):
        """A description of each pod on which the two disagree, and counts of their verdicts."""
        differences, seen = [], Counter()
        for key, (expected, said) in theirs.items():
            nodes = clusters[key.partition("-")[0]].nodes
            allowed, chosen = self.verdict(key, nodes)
            if allowed != expected or chosen not in (expected or {None}):
                differences.append(
                    f"{key}: we allow {sorted(allowed)} and chose {chosen}; kube-scheduler allows "
                    f"{sorted(expected)} ({said})\n{self.probes[key].spec}"
                )
            seen["pods placed" if expected else "pods refused"] += 1
            seen["nodes allowed"] += len(expected)
            seen["nodes refused"] += len(nodes) - len(expected)
        return differences, seen
