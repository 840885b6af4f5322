"""The engine and the real kube-scheduler judge the same stored objects, and must agree.

`PYROCLAST_DIFFERENTIAL_CASES` sets how many pods are asked about.
"""

import os

import pytest

from tests.e2e.harness import versions
from tests.e2e.placement import reference
from tests.e2e.placement.cases import RandomCluster
from tests.e2e.placement.ours import Ours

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


@pytest.mark.timeout(600)
@pytest.mark.parametrize("first", SEEDS[::CLUSTERS_AT_ONCE])
def test_both_schedulers_allow_the_same_nodes(tmp_path, first):
    with reference.at_rest(tmp_path) as bare:
        versions.require(bare, "pod-level resources")  # the newest of the fields in the cases
        seeds = SEEDS[first : first + CLUSTERS_AT_ONCE]
        clusters = {f"c{seed}": RandomCluster(seed, PODS_PER_CLUSTER) for seed in seeds}
        reference.store(bare.client, clusters.values())
        theirs = reference.verdicts(bare)
        differences, seen = Ours(bare.client).compare(theirs, clusters)
    print(f"\n{dict(seen)}, {len(differences)} differences")

    assert not differences, "\n\n".join(differences[:10])
    assert len(theirs) == len(seeds) * PODS_PER_CLUSTER
    assert min(seen["pods placed"], seen["pods refused"]) > len(theirs) / 4
    assert seen["nodes refused"] / 4 < seen["nodes allowed"] < seen["nodes refused"] * 4
    reasons = " ".join(said for _, said in theirs.values())
    assert [rule for rule in RULES if rule not in reasons] == []
