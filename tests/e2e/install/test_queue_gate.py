"""The webhook's half of the queue gate, and the hook that `admission-init` turns on for it."""

import pytest

from manifests.init import queue_gate
from manifests.source import gate_hook
from pyroclast.api.meta import Object, Resource
from pyroclast.api.queue_gate import FEATURE, GATE
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import KubeError
from sandbox import install
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, pod

ON = f"--feature-gates={FEATURE}=true"
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Object)


def gates(cluster, asks="true", **spec):
    """Those of a new pod, or None if it is refused."""
    try:
        made = cluster.create(pod("p", annotations={GATE: asks}, **spec), dryRun="All")
    except KubeError:
        return None
    return [gate.name for gate in made.spec.scheduling_gates]


def test_pods_that_ask_are_gated_and_no_others_depend_on_the_webhook(cluster):
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    cluster.use_flags("admission", f"{ON},CSIStorage=true")
    cluster.eventually(lambda: gates(cluster), [GATE])

    body = job("j")
    body["spec"]["tasks"][0]["template"]["metadata"] = {"annotations": {GATE: "true"}}
    cluster.add_node()
    cluster.create(body)
    (made,) = cluster.eventually(lambda: cluster.pods("j"))
    assert [gate.name for gate in made.spec.scheduling_gates] == [GATE]

    cluster.stop("admission")
    assert gates(cluster) is None
    assert gates(cluster, "false") == gates(cluster, nodeName="a") == []


def test_the_hook_follows_the_webhooks_deployment(cluster):
    versions.require(cluster.sandbox, "scheduling gates")
    client = BlockingClient(Connection(cluster.sandbox.account_kubeconfig("admission-init")))
    wanted = ("Deployment", "volcano-admission")
    (body,) = (
        o for o in install.installed_objects() if (o["kind"], o["metadata"]["name"]) == wanted
    )
    body["spec"]["replicas"] = 0
    cluster.defer(cluster.client.delete, DEPLOYMENTS, cluster.client.apply(DEPLOYMENTS, body))

    def resources_with(*flags):
        body["spec"]["template"]["spec"]["containers"][0]["args"] = ["admission", *flags]
        cluster.client.apply(DEPLOYMENTS, body)
        queue_gate.ensure(client, "volcano-system")
        path = f'jsonpath={{.webhooks[?(@.name=="{gate_hook.NAME}")].rules[*].resources[*]}}'
        kind = "mutatingwebhookconfiguration"
        return cluster.kubectl("get", kind, gate_hook.CONFIGURATION, "-o", path).stdout

    assert resources_with(ON) == "pods"
    assert resources_with("--feature-gates=broken") == "pods"
    assert resources_with() == ""


@pytest.mark.parametrize(("minor", "policy"), [(26, None), (27, "Ignore"), (28, "Fail")])
def test_an_older_kubernetes_gets_no_hook_or_one_that_fails_open(minor, policy):
    fields = gate_hook.matching(on=True, minor_version=minor)

    assert fields.get("failurePolicy") == policy
    assert bool(fields["rules"]) is bool(policy)
    assert ("matchConditions" in fields) is (policy == "Fail")
