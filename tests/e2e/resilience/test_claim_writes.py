"""The scheduler is killed between its writes for a gang with resourceClaims."""

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from tests.e2e.harness.builders import pod, pod_group
from tests.e2e.harness.claims import Claims
from tests.e2e.resilience.fleet import NEVER_EXPIRES, Fleet
from tests.faults.proxy import Delay
from tests.faults.rig import expire_lease
from tests.scheduler.claim_world import named
from tests.scheduler.devices.dra.allocator.objects import device

HELD_UP = {
    "early": "/resourceclaims/early-1",
    "half": "/resourceclaims/half-1/status",
    "late": "/pods/late-1/binding",
    "gone": "/resourceclaims/gone-1/status",
}
"""For each gang of two, the write that is still on its way at the kill."""


def test_a_kill_between_any_two_writes_strands_no_device_and_gives_none_out_twice(cluster):
    claims = Claims(cluster)
    claims.add_node("a", [device(f"gpu-{at}") for at in range(8)])
    fleet = Fleet(cluster, replacing=["scheduler"])
    delays = [Delay(path) for path in HELD_UP.values()]
    fleet.lines["scheduler"].delays += delays
    history = cluster.watch(RESOURCE_CLAIMS)

    def gang(name):
        cluster.create(pod_group(name, 2))
        for each in (f"{name}-0", f"{name}-1"):
            claims.claim(each)
            cluster.create(pod(each, group=name, resourceClaims=named(each)))

    def bound():
        return sorted(each.metadata.name for each in cluster.list(PODS) if each.spec.node_name)

    for name in HELD_UP:
        gang(name)
    leader = fleet.start("scheduler", NEVER_EXPIRES)
    cluster.eventually(lambda: all(each.sender for each in delays) and len(claims.devices()) == 5)
    cluster.eventually(bound, ["late-0"])
    leader.stop()
    expire_lease(cluster.client, "scheduler", leader)
    cluster.client.delete(POD_GROUPS, cluster.get(POD_GROUPS, "gone"))
    gang("new")

    fleet.start("scheduler", NEVER_EXPIRES)

    starting = [f"{name}-{at}" for name in ("early", "half", "late", "new") for at in (0, 1)]
    cluster.eventually(bound, starting)
    for each in delays:
        each.over = True
    cluster.eventually(lambda: [each.status for each in delays], [409] * 4)
    assert claims.devices() == [f"a/gpu-{at}" for at in range(8)]
    for state in history.states():
        held = claims.devices(state.values())
        assert len(held) == len(set(held))
