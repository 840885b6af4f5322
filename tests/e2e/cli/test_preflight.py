"""`pyroclast preflight` on a real API server, as a user who may do nothing but read."""

import json

import pytest

from sandbox import control_plane
from tests.cli.invoke import invoke
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, task
from tests.preflight import volcano

RBAC = "rbac.authorization.k8s.io"


def install(cluster, *bodies):
    text = "\n".join(map(json.dumps, bodies))
    cluster.defer(lambda: cluster.sandbox.kubectl("delete", "--wait=false", "-f", "-", stdin=text))
    done = cluster.sandbox.kubectl("create", "-f", "-", stdin=text)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def preflight(cluster, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    token = token_of(cluster.sandbox, cluster.namespace)
    control_plane.write_kubeconfig(cluster.sandbox, kubeconfig, token)
    return lambda *flags: invoke("pyroclast", "preflight", "-k", kubeconfig, *flags)


def reader(cluster):
    meta = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": cluster.namespace}}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": cluster.namespace}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}]
    return (
        meta | {"kind": "ClusterRole", "rules": rules},
        meta | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects},
    )


def test_it_fails_without_rights_passes_a_plain_cluster_and_lists_what_would_change(
    cluster, preflight
):
    assert "deployments.apps is forbidden" in preflight().error

    install(cluster, *reader(cluster), *volcano.deployments())
    cluster.create(job("plain"))
    cluster.eventually(
        lambda: (
            (done := preflight()).code == 0
            and done.out == "Nothing in this cluster would behave differently.\n"
        )
    )

    source = "networkTopologyDiscovery: [{source: ufm, enabled: true}]"
    settings = volcano.config_map("controller", source)
    second = volcano.workload("second", "vc-controller-manager")
    for each in (settings, second):
        each["metadata"]["namespace"] = cluster.namespace
    install(cluster, settings, second)
    cluster.add_queue("strict", dequeueStrategy="fifo")
    for number in range(7):
        later = task("b", fields={"dependsOn": {"name": ["a"]}})
        cluster.create(job(f"staged-{number}", task("a"), later))

    shown, data = preflight(), preflight("-o", "json")

    assert (shown.code, data.code) == (1, 1)
    report = json.loads(data.out)
    assert report["same"] is False
    assert [(each["severity"], each["objects"]) for each in report["findings"]] == [
        ("blocker", [f"Deployment {cluster.namespace}/second"]),
        ("blocker", [f"ConfigMap {cluster.namespace}/volcano-controller-configmap"]),
        ("change", ["ConfigMap volcano-system/volcano-scheduler-configmap"]),
        ("change", ["Queue strict"]),
        ("change", [f"Job {cluster.namespace}/staged-{number}" for number in range(7)]),
    ]
    assert all(each["message"] in shown.out for each in report["findings"])
    assert shown.out.endswith("and 2 more\n\nBlockers: 2. Changes: 3.\n")
