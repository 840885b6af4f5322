"""Reasons that depend on what a real control plane and the Job controller do."""

import json

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.queue import NODE_GROUP_LIMITS, QUEUES
from pyroclast.api.waits import Cause
from pyroclast.kube.errors import ApiError
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, task, vgpu
from tests.e2e.scheduler.looking import await_cause, running, told
from tests.e2e.scheduler.test_why import pod_reason
from tests.scheduler.world import conf

POLICIES, POLICY_BINDINGS = (
    Resource("admissionregistration.k8s.io/v1", kind, plural, Object, namespaced=False)
    for kind, plural in (
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
        ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    )
)


def test_the_cordoned_node_that_would_do_is_named(cluster):
    cluster.add_node("cpu")
    cluster.add_node("gpu", cards=1)
    cluster.kubectl("cordon", "gpu")
    cluster.create(job("train", task(limits=vgpu(4096))))
    named = "It cannot fit without node gpu, which is cordoned."
    cluster.eventually(lambda: (wait := told(cluster, "train")) and named in wait.message)

    cluster.kubectl("uncordon", "gpu")
    cluster.await_phase(JOBS, "train", "Running")


def test_a_node_groups_limit_calls_no_autoscaler(cluster):
    def limit(cpu):
        annotations = {NODE_GROUP_LIMITS: json.dumps({"x": {"cpu": cpu}})}
        cluster.client.patch(QUEUES, queue, {"metadata": {"annotations": annotations}})

    cluster.use_scheduler_conf(conf("nodegroup"))
    cluster.add_node(labels={NODE_GROUP: "x"})
    affinity = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["x"]}}
    queue = cluster.add_queue("team", affinity=affinity)
    limit(2)
    cluster.create(job("first", task(cpu=2), queue="team"))
    cluster.await_phase(JOBS, "first", "Running")
    cluster.create(job("next", task(cpu=1), queue="team"))
    assert "in node group x to 3 CPUs" in await_cause(cluster, "next", Cause.QUEUE_LIMIT)
    cluster.eventually(lambda: pod_reason(cluster, "next-main-0"), ("False", "QueueLimit"))

    limit(3)
    cluster.await_phase(JOBS, "next", "Running")


def test_200_pods_take_turns_in_a_queue_of_8(cluster):
    cluster.add_node()
    cluster.add_queue("eight", capability={"pods": 8})
    cluster.create(job("sweep", task("main", 200, cpu="100m"), queue="eight", minAvailable=1))
    cluster.eventually(lambda: running(cluster), {"sweep": 8})
    cluster.eventually(lambda: pod_reason(cluster, "sweep-main-199"), ("False", "QueueLimit"))
    said = cluster.get(PODS, "sweep-main-199").condition("PodScheduled").message
    assert "Queue eight is limited to 8 pods; 8 are taken, and it needs 1 more." in said

    first = next(pod for pod in cluster.list(PODS) if pod.spec.node_name)
    cluster.finish(first.metadata.name)
    cluster.eventually(lambda: sum(bool(pod.spec.node_name) for pod in cluster.list(PODS)), 9)
    cluster.eventually(lambda: running(cluster), {"sweep": 8})


def forbid_binding(cluster, prefix):
    """A policy refuses to bind the pods whose names begin so. Returns its binding."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    rules = [rule | {"resources": [each]} for each in ("pods/binding", "configmaps")]
    check = {"expression": f"!request.name.startsWith('{prefix}')", "message": "not approved"}
    spec = {"matchConstraints": {"resourceRules": rules}, "validations": [check]}
    metadata = {"name": cluster.namespace}
    policy = cluster.create({"metadata": metadata, "spec": spec}, POLICIES)
    cluster.defer(cluster.client.delete, POLICIES, policy)
    spec = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    binding = cluster.create({"metadata": metadata, "spec": spec}, POLICY_BINDINGS)

    def in_force():
        probe = {"metadata": {"name": prefix, "namespace": cluster.namespace}}
        try:
            cluster.client.create(CONFIG_MAPS, probe, dryRun="All")
        except ApiError as error:
            return "not approved" in str(error)
        return False

    cluster.eventually(in_force)
    return binding


def test_a_policys_refusal_is_still_shown_once_the_cluster_is_full(cluster):
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    cluster.add_node(cpu=1)
    binding = forbid_binding(cluster, "barred")
    cluster.create(job("barred", task(cpu=1)))
    assert "not approved" in await_cause(cluster, "barred", Cause.BIND_FAILED)
    cluster.create(job("other", task(cpu=1)))
    cluster.await_phase(JOBS, "other", "Running")

    both = "not approved. For now, too little is free."
    cluster.eventually(lambda: (wait := told(cluster, "barred")) and both in wait.message)
    assert "BindFailed" in cluster.pyroclast("why", "barred", "-n", cluster.namespace).stdout

    cluster.client.delete(POLICY_BINDINGS, binding)
    cluster.finish("other-main-0")
    cluster.await_phase(JOBS, "barred", "Running")
