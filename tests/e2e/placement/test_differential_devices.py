"""The engine and the real kube-scheduler judge the same claims, and must agree.

`PYROCLAST_DIFFERENTIAL_CASES` sets how many pods are asked about.
"""

import os

import pytest

from sandbox import programs
from tests.e2e.harness import versions
from tests.e2e.harness.versions import DRA_APIS, DRA_GATES
from tests.e2e.placement import reference
from tests.e2e.placement.device_cases import RandomDevices
from tests.e2e.placement.ours import Ours

CASES = int(os.environ.get("PYROCLAST_DIFFERENTIAL_CASES", 150))
PODS_PER_CLUSTER = 25
CLUSTERS_AT_ONCE = 40
SEEDS = range(-(-CASES // PODS_PER_CLUSTER))
RULES = ("cannot allocate all claims", "resourceclaim not available", "CEL runtime error")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("first", SEEDS[::CLUSTERS_AT_ONCE])
def test_both_schedulers_can_allocate_on_the_same_nodes(tmp_path, first):
    pinned = programs.is_pinned(programs.locate() / "kube-apiserver")
    features = {"feature_gates": DRA_GATES, "runtime_config": DRA_APIS} if pinned else {}
    with reference.at_rest(tmp_path, **features) as bare:
        if not pinned:
            versions.require(bare, "consumable capacity")
        seeds = SEEDS[first : first + CLUSTERS_AT_ONCE]
        clusters = {f"c{s}": RandomDevices(s, PODS_PER_CLUSTER, newest=not pinned) for s in seeds}
        reference.store(bare.client, clusters.values())
        gates = DRA_GATES.replace("Capacity=true", "Capacity=false") if pinned else ""
        theirs = reference.verdicts(bare, gates)
        differences, seen = Ours(bare.client).compare(theirs, clusters)
    print(f"\n{sum(each.claims for each in clusters.values())} claims: {dict(seen)}")

    assert not differences, "\n\n".join(differences[:10])
    assert len(theirs) == len(seeds) * PODS_PER_CLUSTER
    assert min(seen["pods placed"], seen["pods refused"]) > len(theirs) / 5
    reasons = " ".join(said for _, said in theirs.values())
    assert [rule for rule in RULES if rule not in reasons] == []
