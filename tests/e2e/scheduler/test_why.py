"""`pyroclast why`, as a tenant with rights in one namespace, and the same cause in kubectl."""

import json

import pytest
import yaml

from controllers.workload.owners import BATCH_JOBS
from pyroclast.api.command import CLOSE_QUEUE, COMMANDS
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.queue import QUEUES
from pyroclast.api.waits import Cause
from tests.cli.invoke import invoke
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, pod, pod_group, task, template, vgpu
from tests.e2e.scheduler.looking import await_cause, told
from tests.scheduler.world import conf

TOO_LARGE = "It needs 19.53 GiB of GPU memory on one GPU, and the largest has 16 GiB"


@pytest.fixture
def why(cluster, tmp_path):
    cluster.kubectl(
        "create", "rolebinding", "view", "--clusterrole=view",
        f"--serviceaccount={cluster.namespace}:default",
    )  # fmt: skip
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token_of(cluster.sandbox, cluster.namespace)}
    config["contexts"][0]["context"]["namespace"] = cluster.namespace
    (tmp_path / "tenant").write_text(json.dumps(config))
    return lambda *arguments: invoke("pyroclast", "why", *arguments, "-k", tmp_path / "tenant")


def pod_reason(cluster, name):
    found = cluster.get(PODS, name)
    condition = found and found.condition("PodScheduled")
    return condition and (condition.status, condition.reason)


def test_the_job_its_group_and_its_pod_give_one_answer(cluster, why):
    cluster.add_node(cards=1)
    group = cluster.create(job("big", task(limits=vgpu(20000)))).group_name
    await_cause(cluster, "big", Cause.NEVER_FITS)
    cluster.eventually(lambda: pod_reason(cluster, "big-main-0"), ("False", "Unschedulable"))
    for kind, name in (("vcjob", "big"), ("podgroup", group), ("pod", "big-main-0")):
        cluster.eventually(lambda name=name: TOO_LARGE in why(name).out)
        assert "What would help: ask for at most 16 GiB" in why(f"{kind}/{name}").out
        cluster.eventually(
            lambda k=kind, n=name: TOO_LARGE in cluster.kubectl("describe", k, n).stdout
        )
    assert why("absent").error.startswith("no Job, PodGroup, pod or owner of a PodGroup is named")


def test_an_owner_is_found_through_its_group(cluster, why):
    owner = cluster.create({"metadata": {"name": "ray"}}, CONFIG_MAPS)
    group = pod_group("ray-pg", 2)
    group["metadata"]["ownerReferences"] = [CONFIG_MAPS.owner_reference(owner)]
    cluster.create(group)
    for index in range(2):
        cluster.create(pod(f"worker-{index}", group="ray-pg"))
    await_cause(cluster, "ray-pg", Cause.NEVER_FITS)
    (answer,) = json.loads(why("ray", "-o", "json").out)["answers"]
    assert answer["explanation"].startswith("The cluster has no nodes.")
    cluster.eventually(lambda: pod_reason(cluster, "worker-0"), ("False", "Unschedulable"))


def test_an_owner_is_found_through_the_owners_between_it_and_its_group(cluster, why):
    """As a LeaderWorkerSet is, through its StatefulSet and a leader pod."""
    owners = []
    for name in ("serve", "serve-leaders", "serve-0"):
        made = cluster.create({"metadata": {"name": name, "ownerReferences": owners}}, CONFIG_MAPS)
        owners = [CONFIG_MAPS.owner_reference(made)]
    group = pod_group("replica", 1)
    group["metadata"]["ownerReferences"] = owners
    cluster.create(group)
    cluster.create(pod("leader", group="replica"))
    await_cause(cluster, "replica", Cause.NEVER_FITS)
    for name in ("serve", "configmap/serve"):
        answer = why(name).out
        assert answer.startswith(f"PodGroup {cluster.namespace}/replica of ConfigMap serve waits")
        assert "NeverFits" in answer
    for name in ("serv", "secret/serve"):
        assert why(name).error.startswith("no Job, PodGroup, pod or owner of a PodGroup is named")


def test_a_pod_blocked_by_quota_says_so_with_its_start_and_calls_no_autoscaler(cluster, why):
    cluster.add_node()
    cluster.add_queue("small", capability={"cpu": 1})
    cluster.create(job("first", task(cpu=1), queue="small", runningEstimate="1h"))
    cluster.await_phase(JOBS, "first", "Running")
    cluster.create(pod("held", cpu=1, annotations={"scheduling.volcano.sh/queue-name": "small"}))
    cluster.eventually(lambda: pod_reason(cluster, "held"), ("False", "QueueLimit"))
    answer = why("held").out
    assert "Queue small is limited to 1 CPU; 1 is taken" in answer
    assert "By declared run times, it is expected to start in " in answer
    assert "waits for nothing" in why("first").out


def test_j7_a_plain_pod_naming_a_closed_queue_is_not_bound_and_says_why(cluster, why):
    cluster.add_node()
    target = QUEUES.owner_reference(cluster.add_queue("shut"))
    metadata = {"namespace": "default", "name": cluster.namespace}
    cluster.client.create(COMMANDS, {"metadata": metadata, "action": CLOSE_QUEUE, "target": target})
    cluster.eventually(lambda: cluster.get(QUEUES, "shut").state, "Closed")
    cluster.create(pod("plain", annotations={"scheduling.volcano.sh/queue-name": "shut"}))
    cluster.eventually(lambda: pod_reason(cluster, "plain"), ("False", "QueueClosed"))
    assert "Queue shut is closed" in why("plain").out
    assert not cluster.get(PODS, "plain").spec.node_name


def test_a_job_behind_a_reservation_is_told_its_holder_until_that_starts(cluster, why):
    cluster.use_scheduler_conf(conf(claimAfter="1s"))
    cluster.add_node(cpu=2)
    cluster.create(job("first", task(cpu=1)))
    cluster.await_phase(JOBS, "first", "Running")
    cluster.create(job("gang", task("main", 2, cpu=1)))
    cluster.eventually(lambda: (wait := told(cluster, "gang")) and "reserved" in wait.message)
    cluster.create(job("small", task(cpu=1)))
    held = "RoomHeld: It would fit, but the free resources are reserved for Job "
    cluster.eventually(lambda: f"{held}gang, which has waited" in why("small").out)

    cluster.kubectl("delete", "vcjob", "first")
    cluster.await_phase(JOBS, "gang", "Running")
    await_cause(cluster, "small", Cause.CLUSTER_FULL)


def test_work_for_another_scheduler_is_told_so(cluster, why):
    cluster.add_node()
    cluster.create(job("typo", schedulerName="vulcano"))
    cluster.create(pod("plain", schedulerName="default-scheduler"))
    cluster.eventually(lambda: cluster.get(PODS, "typo-main-0"))
    for name, scheduler in (("typo", "vulcano"), ("plain", "default-scheduler")):
        _, reason, advice = why(name).out.splitlines()
        assert reason == f"  Its schedulerName is {scheduler}, which Pyroclast does not serve."
        assert advice.endswith("submit it with the schedulerName volcano.")


def test_a_missing_podgroup_is_not_called_an_old_reason(cluster, why):
    cluster.create(pod("orphan", group="absent"))
    cluster.eventually(lambda: pod_reason(cluster, "orphan"), ("False", "MissingPodGroup"))
    last = why("orphan").out.splitlines()[-1]
    assert "What would help: create PodGroup absent" in last


def test_suspended_jobs_of_both_kinds_are_told_apart_and_say_how_to_go_on(cluster, why):
    cluster.create(job("twin"))
    spec = {"suspend": True, "template": template(schedulerName="volcano")}
    cluster.create({"metadata": {"name": "twin"}, "spec": spec}, BATCH_JOBS)
    cluster.pyroclast("job", "suspend", "twin", "-n", cluster.namespace)
    cluster.await_phase(JOBS, "twin", "Aborted")
    for name in ("twin", "job.batch.volcano.sh/twin", f"{cluster.namespace}/twin"):
        answer = why(name).out
        assert "It is suspended." in answer
        assert f"resume it with `pyroclast job resume twin -n {cluster.namespace}`" in answer
    assert why("job.batch/twin").out.splitlines() == [
        f"Job {cluster.namespace}/twin is suspended.",
        "  What would help: set its spec.suspend to false.",
    ]
    assert why("twin", "-n", "a/b").error == "--namespace: 'a/b' is not the name of a namespace"


def test_a_batch_job_that_has_failed_is_not_called_completed(cluster, why):
    cluster.add_node()
    failing = template(schedulerName="volcano", run_for="0s", exit_code=1)
    spec = {"backoffLimit": 0, "template": failing}
    cluster.create({"metadata": {"name": "once"}, "spec": spec}, BATCH_JOBS)
    expected = f"Job {cluster.namespace}/once is Failed.\n  BackoffLimitExceeded: "
    cluster.eventually(lambda: why("once").out.startswith(expected))
