"""Gangs on the real control plane, through failed binds, restarts and drains."""

import pytest

from pyroclast.api.core import NODES, RESOURCE_QUOTAS
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError
from sandbox.nodes import keys
from scheduler.engine.actions.oversized import FIRST_PODS
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, pod, pod_group, task, vgpu
from tests.e2e.scheduler import looking
from tests.e2e.scheduler.looking import await_cause, bound, running
from tests.scheduler.world import conf

ADMISSION = "admissionregistration.k8s.io/v1"
POLICIES = Resource(
    ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", Object, False
)
BINDINGS = Resource(
    ADMISSION, f"{POLICIES.kind}Binding", "validatingadmissionpolicybindings", Object, False
)


def refuse_binds(cluster, suffix):
    """Have the API server refuse to bind pods whose names end so. Returns the undoing."""
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    name = {"name": cluster.namespace}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    test = (
        f"request.namespace != '{cluster.namespace}' || !object.metadata.name.endsWith('{suffix}')"
    )
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/binding"]}]},
        "validations": [{"expression": test, "message": "not this one"}],
    }
    policy = cluster.client.create(POLICIES, {"metadata": name, "spec": spec})
    spec = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    binding = cluster.client.create(BINDINGS, {"metadata": name, "spec": spec})
    cluster.defer(cluster.client.delete, POLICIES, policy)
    cluster.defer(cluster.client.delete, BINDINGS, binding)

    def in_force():
        where = calls.path(PODS, cluster.namespace, f"probe{suffix}", "binding")
        body = {"metadata": {"name": f"probe{suffix}"}, "target": {"name": "nowhere"}}
        with pytest.raises(ApiError) as refusal:
            cluster.client.send(calls.Call("POST", where, body))
        return "not this one" in str(refusal.value)

    cluster.eventually(in_force)
    return lambda: cluster.client.delete(BINDINGS, binding)


@pytest.mark.parametrize("fault", ["none", "failed-bind", "restart-mid-bind"])
def test_g1_of_two_jobs_that_each_need_every_node_one_gets_all(cluster, fault):
    for index in range(100):
        cluster.add_node(f"node-{index}", cpu=1, simulated=False)
    allow = refuse_binds(cluster, "-50") if fault != "none" else None
    pods = cluster.watch(PODS)
    for name in ("a", "b"):
        cluster.create(job(name, task("main", 100, cpu=1)))
    if allow:
        cluster.eventually(lambda: list(bound(cluster).values()), [99])
        assert "not this one" in await_cause(cluster, *bound(cluster), Cause.BIND_FAILED)
        if fault == "restart-mid-bind":
            cluster.restart("scheduler")
        allow()
    cluster.eventually(lambda: list(bound(cluster).values()), [100])
    (loser,) = {"a", "b"} - set(bound(cluster))
    await_cause(cluster, loser, Cause.CLUSTER_FULL)
    assert not any(pod.spec.node_name and pod.metadata.name[0] == loser for _, pod in pods.changes)


def test_two_vgpu_gangs_that_each_need_most_of_the_cluster_run_one_after_the_other(cluster):
    pods = cluster.watch(PODS)
    for name in ("node-0", "node-1"):
        cluster.add_node(name, cards=2)
    for name in ("a", "b"):
        cluster.create(job(name, task("main", 3, limits=vgpu(10000))))
    for _ in range(2):
        cluster.eventually(lambda: list(running(cluster).values()), [3])
        (name,) = running(cluster)
        for each in cluster.pods(name):
            cluster.finish(each)
        cluster.await_phase(JOBS, name, "Completed")
    looking.assert_cards_were_safe(pods)
    assert cluster.phases(JOBS) == {"a": "Completed", "b": "Completed"}


def test_g2_a_group_whose_only_pod_is_terminating_is_not_unschedulable(cluster):
    cluster.add_node(cpu=1)
    groups = cluster.watch(POD_GROUPS)
    cluster.create(pod_group("slow"))
    cluster.create(pod("slow", group="slow", cpu=1, terminate_for="10m"))
    cluster.client.delete(PODS, cluster.await_phase(PODS, "slow", "Running"))
    cluster.create(pod_group("podless"))
    cluster.create(pod("stray", group="nowhere"))
    cluster.eventually(
        lambda: cluster.get(PODS, "stray").condition("PodScheduled")
    )  # after a grace
    assert cluster.phases(POD_GROUPS)["slow"] == "Running"
    slow = [group for _, group in groups.changes if group.metadata.name == "slow"]
    assert not any(group.verdict("Unschedulable") for group in slow)


def test_g3_a_group_left_with_one_finished_pod_reserves_no_quota(cluster):
    cluster.add_node(cpu=64)
    cluster.add_queue("capped", capability={"cpu": 32})
    cluster.create(pod_group("spent", 31, queue="capped", minResources={"cpu": 31}))
    for index in range(31):
        cluster.create(pod(f"spent-{index}", group="spent", cpu=1))
    cluster.eventually(lambda: running(cluster), {"spent": 31})
    cluster.finish("spent-0")
    for each in cluster.pods():
        if not each.metadata.name.endswith("-0"):
            cluster.client.delete(PODS, each, gracePeriodSeconds=0)
    cluster.create(job("next", task(cpu=2), queue="capped"))
    cluster.eventually(lambda: running(cluster), {"next": 1})


def test_g4_a_drained_members_replacement_comes_before_an_older_equal(cluster):
    cluster.create(job("older", task(cpu=1, nodeSelector={"spare": "yes"})))
    await_cause(cluster, "older", Cause.NEVER_FITS)
    for name in ("node-0", "node-1"):
        cluster.add_node(name, cpu=1)
    cluster.create(job("gang", task("main", 2, cpu=1)))
    cluster.eventually(lambda: running(cluster), {"gang": 2})
    cluster.kubectl("drain", "node-1", "--force")
    await_cause(cluster, "gang", Cause.CLUSTER_FULL)
    cluster.add_node("spare", cpu=1, labels={"spare": "yes"})
    cluster.eventually(lambda: running(cluster), {"gang": 2})
    assert "older" not in bound(cluster)


def test_a_gang_in_a_long_image_pull_is_left_alone(cluster):
    cluster.use_scheduler_conf(conf(releaseAfter="5s", lostAcknowledgement="5s"))
    cluster.add_node(cards=2)
    cluster.create(job("pulling", task("main", 2, limits=vgpu(), start_after="20m")))
    cluster.await_phase(POD_GROUPS, cluster.get(JOBS, "pulling").group_name, "Running")
    cluster.eventually(lambda: cluster.group_of("pulling").verdict("Scheduled"))
    before = {each.metadata.uid for each in cluster.pods("pulling")}
    # A later gang on a dead node marks the passing of both deadlines.
    cluster.add_node("dead", cards=1, annotations={keys.PAUSED: "true"})
    cluster.create(job("clock", task(limits=vgpu())))
    cluster.eventually(lambda: "Released" in {e.reason for e in cluster.events("clock-main-0")})
    assert {each.metadata.uid for each in cluster.pods("pulling") if not each.terminating} == before


def test_priority_selectors_and_taints_decide_who_goes_where(cluster):
    cluster.add_priority_class("urgent", 100)
    wanted = {"cpu": 1, "nodeSelector": {"pool": "gpu"}}
    tolerant = wanted | {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}
    cluster.create(job("intolerant", task(**wanted), priorityClassName="urgent"))
    cluster.create(job("usual", task(**tolerant)))
    cluster.create(job("urgent", task(**tolerant), priorityClassName="urgent"))
    cluster.add_node("other", cpu=8)
    for name in ("intolerant", "usual", "urgent"):
        await_cause(cluster, name, Cause.NEVER_FITS)
    cluster.add_node("gpu", cpu=1, labels={"pool": "gpu"}, taints=["dedicated=gpu:NoSchedule"])
    cluster.eventually(lambda: running(cluster), {"urgent": 1})
    assert cluster.get(NODES, "gpu").spec.taints


def test_a_namespaces_quota_admits_only_whole_gangs(cluster):
    cluster.add_node()
    spec = {"hard": {"requests.cpu": "4"}}
    cluster.create({"metadata": {"name": "team"}, "spec": spec}, RESOURCE_QUOTAS)
    cluster.eventually(lambda: cluster.get(RESOURCE_QUOTAS, "team").status.hard)
    cluster.restart("scheduler")  # so that it has surely seen the quota
    for name in ("a", "b"):
        cluster.create(job(name, task("main", 3, cpu=1)))
    cluster.eventually(lambda: list(running(cluster).values()), [3])
    (waiting,) = {"a", "b"} - set(running(cluster))
    assert "ResourceQuota team allows 4" in await_cause(cluster, waiting, Cause.NAMESPACE_QUOTA)
    assert cluster.pods(waiting) == []
    for each in cluster.pods():
        cluster.finish(each)
    cluster.eventually(lambda: running(cluster), {waiting: 3})


def test_two_mpi_jobs_both_finish_where_only_one_fits_with_its_launcher(cluster):
    cluster.add_node(cpu=4)
    ends_it = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    launcher = {"dependsOn": {"name": ["worker"]}, "policies": ends_it}
    for name in ("a", "b"):
        tasks = task("master", fields=launcher, cpu=1), task("worker", 2, cpu=1, start_after="1s")
        cluster.create(job(name, *tasks))
    for _ in range(2):
        (name,) = cluster.eventually(lambda: [n for n, c in running(cluster).items() if c == 3])
        assert running(cluster) == {name: 3}
        cluster.finish(f"{name}-master-0")
        cluster.await_phase(JOBS, name, "Completed")
        cluster.eventually(lambda name=name: name not in running(cluster))


def test_a_gang_of_many_times_the_cluster_says_so_and_shows_an_autoscaler_a_few_pods(cluster):
    cluster.add_node(cpu=12)
    cluster.create(job("huge", task("main", 100_000, cpu="100m")))
    assert "100000 pods" in await_cause(cluster, "huge", Cause.NEVER_FITS)

    def unschedulable():
        conditions = (each.condition("PodScheduled") for each in cluster.pods("huge"))
        return sum(bool(each) and each.reason == "Unschedulable" for each in conditions)

    cluster.eventually(unschedulable, FIRST_PODS)
    cluster.create(job("small", task(cpu=1)))
    cluster.await_phase(JOBS, "small", "Running")
    assert len(cluster.pods("huge")) == FIRST_PODS


def test_one_write_admits_a_jobs_group_and_lets_its_pods_be_created(cluster):
    cluster.add_node()
    groups = cluster.watch(POD_GROUPS)

    cluster.create(job("prompt"))
    cluster.await_phase(JOBS, "prompt", "Running")

    def judged():
        return [group.phase for _, group in groups.changes if group.status.conditions]

    assert cluster.eventually(judged)[0] == "Inqueue"
