"""Plugin objects and volumes on a real API server, and what a Job says when it is refused."""

import base64
import json

import pytest

from controllers.job.plugins.svc import NETWORK_POLICIES
from pyroclast.api.core import CONFIG_MAPS, NAMESPACES, SECRETS, SERVICES
from pyroclast.api.job import JOBS
from pyroclast.api.job_plugins import PLUGIN_NAMES
from pyroclast.api.meta import Object, Resource
from tests.e2e.controllers.steps import all_running, await_event, await_reason, order, start
from tests.e2e.harness.builders import job, task

CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Object)
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def scale(cluster, name, position, replicas):
    paths = f"/spec/tasks/{position}/replicas", f"/spec/tasks/{position}/minAvailable"
    change = replicas - cluster.get(JOBS, name).spec.tasks[position].replicas
    total = cluster.get(JOBS, name).spec.total_replicas + change
    values = dict.fromkeys(paths, replicas) | {"/spec/minAvailable": total}
    patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
    cluster.client.patch(JOBS, cluster.get(JOBS, name), patch, kind="json")


def test_every_plugin_at_once_through_scaling_to_the_end(cluster):
    cluster.add_node()
    plugins = {name: [] for name in PLUGIN_NAMES}
    plugins |= {
        "pytorch": ["--wait-master-enabled"],
        "ray": ["--head=master", "-headContainer=main"],
    }
    made = start(cluster, job("a", task("master"), task("worker"), plugins=plugins))
    key = cluster.get(SECRETS, "a-ssh").data["id_rsa"]
    assert sorted(each.metadata.name for each in cluster.list(SERVICES)) == ["a", "a-head-svc"]

    scale(cluster, "a", 1, 2)
    all_running(cluster, "a")
    secret = cluster.get(SECRETS, "a-ssh").data
    assert secret["id_rsa"] == key
    assert b"HostName a-worker-1.a" in base64.b64decode(secret["config"])
    assert cluster.get(CONFIG_MAPS, "a-svc").data["VC_WORKER_NUM"] == "2"
    scale(cluster, "a", 1, 1)
    cluster.eventually(lambda: sorted(cluster.phases()), ["a-master-0", "a-worker-0"])
    cluster.eventually(lambda: cluster.get(CONFIG_MAPS, "a-svc").data["VC_WORKER_NUM"], "1")

    order(cluster, JOBS, made, "TerminateJob")
    cluster.eventually(
        lambda: sorted(cluster.get(JOBS, "a").status.controlled_resources),
        ["pyroclast.io/attempts", "pyroclast.io/record"],
    )
    assert [cluster.list(kind) for kind in (SERVICES, SECRETS, NETWORK_POLICIES)] == [[], [], []]
    assert cluster.get(CONFIG_MAPS, "a-svc") is None


@pytest.mark.parametrize(
    ("resource", "name", "body"),
    [
        (SERVICES, "a", {"spec": {"clusterIP": "None"}}),
        (CONFIG_MAPS, "a-svc", {"data": {"a": "b"}}),
    ],
    ids=["Service", "ConfigMap"],
)
def test_anothers_object_is_not_taken_over(cluster, resource, name, body):
    theirs = cluster.create({"metadata": {"name": name}, **body}, resource)
    cluster.create(job("a", plugins={"svc": []}))
    assert f"{resource.kind} {name} exists and" in await_reason(cluster, "a", "PluginError")
    assert (cluster.get(resource, name), cluster.pods()) == (theirs, [])


def test_anothers_secret_is_neither_used_nor_removed(cluster):
    theirs = cluster.create({"metadata": {"name": "a-ssh"}, "data": {"config": "aGk="}}, SECRETS)
    made = cluster.create(job("a", plugins={"ssh": []}))
    assert "Secret a-ssh exists and does not belong" in await_reason(cluster, "a", "PluginError")
    order(cluster, JOBS, made, "AbortJob")
    cluster.await_phase(JOBS, "a", "Aborted")
    order(cluster, JOBS, made, "ResumeJob")
    await_reason(cluster, "a", "PluginError")
    assert (cluster.get(SECRETS, "a-ssh"), cluster.pods()) == (theirs, [])


def test_a_missing_claim_is_awaited_and_a_generated_one_is_made_once(cluster):
    cluster.add_node()
    volumes = [
        {"mountPath": "/out", "volumeClaim": CLAIM},
        {"mountPath": "/in", "volumeClaimName": "data"},
    ]
    manifest = json.dumps(job("a", volumes=volumes))
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=manifest)
    assert await_reason(cluster, "a", "PVCError") == "PersistentVolumeClaim data does not exist"
    cluster.create({"metadata": {"name": "data"}, "spec": CLAIM}, CLAIMS)
    cluster.eventually(lambda: cluster.group_of("a"))
    generated = cluster.get(JOBS, "a").spec.volumes[0].volume_claim_name
    assert [claim.metadata.name for claim in cluster.list(CLAIMS)] == [generated, "data"]
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=manifest)
    (pod,) = cluster.eventually(cluster.pods)
    mounted = [each.persistent_volume_claim for each in pod.spec.volumes]
    assert [each.claim_name for each in mounted if each] == [generated, "data"]


def test_a_refused_pod_is_reported_and_tried_again(cluster):
    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        namespace = cluster.get(NAMESPACES, cluster.namespace)
        cluster.client.patch(NAMESPACES, namespace, {"metadata": {"labels": labels}})

    enforce("restricted")
    cluster.add_node()
    cluster.create(job("a", task(replicas=2)))
    assert "violates PodSecurity" in await_reason(cluster, "a", "FailedCreate")
    assert await_event(cluster, "a", "FailedCreate").type == "Warning"
    enforce("privileged")
    all_running(cluster, "a", retry_count=0)
    await_reason(cluster, "a", "")
