"""The engine and the real kube-scheduler judge the same stored objects, and must agree.

`PYROCLAST_DIFFERENTIAL_CASES` sets how many pods are asked about.
"""

import os
from collections import Counter

import pytest
from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES, Queue, QueueStatus
from sandbox import launch
from scheduler.config.assembly import assemble
from scheduler.config.parsing import default_text
from scheduler.engine.decisions import Bind
from scheduler.engine.placement.placer import Placer
from scheduler.plugins.predicates import Predicates
from tests.e2e.harness import versions
from tests.e2e.placement import reference
from tests.e2e.placement.cases import SCHEDULER, RandomCluster

CASES = int(os.environ.get("PYROCLAST_DIFFERENTIAL_CASES", 400))
PODS_PER_CLUSTER = 25
CLUSTERS_AT_ONCE = 40
SEEDS = range(-(-CASES // PODS_PER_CLUSTER))

# Words of kube-scheduler's, one for each rule that the cases must make it apply.
RULES = (
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient example.com/gpu",
    "Too many pods",
    "were unschedulable",
    "untolerated taint",
    "free ports",
    "didn't match pod affinity",
    "didn't match pod anti-affinity",
    "existing pods anti-affinity",
    "topology spread constraints,",
    "missing required label",
    "PersistentVolume's node affinity",
    "no available volume zone",
    "available persistent volumes to bind",
    "enough free storage",
    "exceed max volume count",
    "no available disk",
    "ReadWriteOncePod",
    "unbound immediate",
    "not found",
)


class Ours:
    """The engine under the default configuration, told of all that is stored."""

    def __init__(self, client):
        self.engine = assemble(default_text(), scheduler_names=(SCHEDULER,)).engine
        self.placer = Placer(self.engine.cluster, self.engine.profile)
        self.probes = {}
        self.tell(QUEUES, None, Queue(ObjectMeta(name="default"), status=QueueStatus("Open")))
        for resource in (*Predicates.watches, NODES, PODS):
            for each in client.list(resource):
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
        decisions = self.engine.step(1.0).decisions
        self.tell(PODS, pod, None)
        self.tell(POD_GROUPS, group, None)
        return allowed, next((each.node for each in decisions if isinstance(each, Bind)), None)


@pytest.fixture
def bare(tmp_path):
    """A control plane on which nothing acts, so that both judge the very same state."""
    with launch.exit_on_termination():
        sandbox = launch.up(tmp_path, launch.Options(nodes=0, bare=True))
        try:
            sandbox.stop("controller-manager")
            yield sandbox
        finally:
            sandbox.down()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("first", SEEDS[::CLUSTERS_AT_ONCE])
def test_both_schedulers_allow_the_same_nodes(bare, first):
    versions.require(bare, "pod-level resources")  # the newest of the fields in the cases
    seeds = SEEDS[first : first + CLUSTERS_AT_ONCE]
    clusters = {f"c{seed}": RandomCluster(seed, PODS_PER_CLUSTER) for seed in seeds}
    reference.store(bare.client, clusters.values())
    theirs = reference.verdicts(bare)
    ours = Ours(bare.client)

    differences, seen = [], Counter()
    for key, (expected, said) in theirs.items():
        nodes = clusters[key.partition("-")[0]].nodes
        allowed, chosen = ours.verdict(key, nodes)
        if allowed != expected or chosen not in (expected or {None}):
            differences.append(
                f"{key}: we allow {sorted(allowed)} and chose {chosen}; kube-scheduler allows "
                f"{sorted(expected)} ({said})\n{ours.probes[key].spec}"
            )
        seen["pods placed" if expected else "pods refused"] += 1
        seen["nodes allowed"] += len(expected)
        seen["nodes refused"] += len(nodes) - len(expected)
    print(f"\n{dict(seen)}, {len(differences)} differences")

    assert not differences, "\n\n".join(differences[:10])
    assert len(theirs) == len(seeds) * PODS_PER_CLUSTER
    assert min(seen["pods placed"], seen["pods refused"]) > len(theirs) / 4
    assert seen["nodes refused"] / 4 < seen["nodes allowed"] < seen["nodes refused"] * 4
    reasons = " ".join(said for _, said in theirs.values())
    assert [rule for rule in RULES if rule not in reasons] == []
