import pytest

from controllers.workload.owners import Owner
from controllers.workload.plan import Observed, Plan, plan
from pyroclast.api import names
from pyroclast.api.meta import parse
from pyroclast.api.podgroup import PodGroup
from tests.controllers.objects import pod

SET = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "web",
    "uid": "r1",
    "controller": True,
}
DEPLOYMENT_SIZE = "deployment.kubernetes.io/desired-replicas"


def member(phase="Pending", annotations=None, **metadata):
    spec = {"containers": [{"resources": {"requests": {"cpu": "2"}}}]}
    metadata = {"ownerReferences": [SET], "annotations": annotations} | metadata
    return pod(phase, metadata=metadata, spec=spec)


def owner(replicas=3, annotations=None):
    return parse({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}}, Owner)


def made(pods, source=None, **more):
    return parse(plan(Observed(pods, owner=source, **more)).create, PodGroup)


def test_a_bare_pod_owns_its_group():
    annotations = {
        names.GROUP_QUEUE: "research",
        names.PREEMPTABLE: "true",
        names.TOPOLOGY_MODE: "SOFT",
        names.TOPOLOGY_HIGHEST_TIER: "2",
    }
    bare = member(annotations=annotations, ownerReferences=[])
    group = made([bare])
    assert (group.key, group.metadata.controller.kind) == ("ml/podgroup-p1", "Pod")
    assert (group.queue, group.spec.min_member, group.status.phase) == ("research", 1, "Pending")
    assert group.metadata.annotations == {names.PREEMPTABLE: "true"}
    topology = group.spec.network_topology
    assert (topology.mode, topology.highest_tier_allowed) == ("soft", 2)
    assert plan(Observed([bare], group)) == Plan(enrol=[bare])


@pytest.mark.parametrize(
    ("text", "size"), [("3", 3), ("0", 0), ("-1", 1), ("two", 1), ("", 1), ("9" * 10, 1)]
)
def test_the_owner_sets_the_minimum(text, size):
    spec = made([member()], owner(annotations={names.GROUP_MIN_MEMBER: text})).spec
    assert (spec.min_member, spec.min_resources["cpu"]) == (size, str(2 * size))


def test_unless_inheriting_is_off():
    source = owner(annotations={names.GROUP_MIN_MEMBER: "3", "volcano.sh/a": "1"})
    group = made([member()], source, inherit=False)
    assert (group.spec.min_member, group.metadata.annotations) == (1, {})


@pytest.mark.parametrize(("wanted", "size"), [("2", 1), ("1", 2)], ids=["rolling", "never-whole"])
def test_a_rollout_is_not_held_to_more_pods_than_it_may_have(wanted, size):
    source = owner(1, {names.GROUP_MIN_MEMBER: "2", DEPLOYMENT_SIZE: wanted})
    assert made([member()], source).spec.min_member == size


def test_the_group_follows_its_owner_and_keeps_what_others_wrote():
    pods = [member(annotations={names.GROUP_NAME: "podgroup-r1"})]
    before = owner(annotations={"volcano.sh/old": "1", "private": "1"})
    group = made(pods, before)
    group.metadata.annotations["theirs"] = "1"
    group.spec.queue = "from-the-namespace"
    assert plan(Observed(pods, group, before)) == Plan(enrol=[])
    after = owner(annotations={"volcano.sh/new": "1", names.GROUP_MIN_MEMBER: "2"})
    patch = plan(Observed(pods, group, after)).patch
    assert patch["metadata"] == {"annotations": {"volcano.sh/old": None, "volcano.sh/new": "1"}}
    assert patch["spec"].keys() == {"minMember", "minResources"}


@pytest.mark.parametrize(
    ("replicas", "pods", "deleted"),
    [
        (0, [], True),
        (0, [member("Running", deletionTimestamp="2027-01-01T00:00:00Z")], False),
        (0, [member()], False),
        (1, [], False),
    ],
    ids=["scaled-away", "still-leaving", "stale-owner", "between-pods"],
)
def test_the_group_goes_with_the_last_replica(replicas, pods, deleted):
    assert plan(Observed(pods, made([member()]), owner(replicas))).delete == deleted


def test_finished_pods_get_no_new_group():
    assert plan(Observed([member("Succeeded")])) == Plan()


def test_a_resize_that_is_infeasible_does_not_count_in_the_minimum():
    def sized(cpu):
        return [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]

    refused = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
    spec = {"containers": sized("100")}
    resized = pod("Running", spec=spec, containerStatuses=sized("1"), conditions=refused)
    assert made([resized]).spec.min_resources["cpu"] == "1"
