"""The running scheduler, with Kubernetes' own volume controllers."""

from pyroclast.api import storage
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from tests.e2e.harness import builders
from tests.scheduler.plugins.placement.parts import DRIVER, HOST, apart_from, label_in, mounts


def add(cluster, resource, name, **body):
    """Volumes and classes belong to no namespace, so they are deleted by name."""
    made = cluster.create({"metadata": {"name": f"{cluster.namespace}-{name}"}, **body}, resource)
    cluster.defer(cluster.client.delete, resource, made)
    return made.metadata.name


def add_class(cluster, provisioner):
    mode = "WaitForFirstConsumer"
    return add(
        cluster, storage.STORAGE_CLASSES, "class", provisioner=provisioner, volumeBindingMode=mode
    )


def claim_spec(kind):
    resources = {"requests": {"storage": "1Gi"}}
    return {"storageClassName": kind, "accessModes": ["ReadWriteOnce"], "resources": resources}


def reason(cluster, job):
    group = cluster.group_of(job)
    conditions = group.status.conditions if group else []
    return {each.type: each.reason for each in conditions}.get("Unschedulable")


def test_a_gangs_ephemeral_claims_are_bound_to_local_volumes_on_its_nodes(cluster):
    kind, node_of = add_class(cluster, storage.NO_PROVISIONER), {}
    for node in ("node-0", "node-1", "node-2"):
        cluster.add_node(node)
    for node in ("node-1", "node-2"):
        spec = {
            "storageClassName": kind,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [label_in(HOST, node)]}},
        }
        node_of[add(cluster, storage.VOLUMES, node, spec=spec)] = node
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(kind)}}}
    cluster.create(builders.job("j", builders.task(replicas=2, volumes=[scratch])))

    cluster.await_phase(JOBS, "j", "Running")
    cluster.eventually(lambda: [c.bound for c in cluster.list(storage.VOLUME_CLAIMS)], [True] * 2)
    for pod in cluster.pods("j"):
        claim = cluster.get(storage.VOLUME_CLAIMS, f"{pod.metadata.name}-scratch")
        assert node_of[claim.spec.volume_name] == pod.spec.node_name


def test_a_pod_waits_for_its_claim_and_moves_if_the_provisioner_gives_up(cluster):
    cluster.add_node()
    cluster.create(builders.job("j", builders.task(volumes=mounts("data"))))
    cluster.eventually(lambda: reason(cluster, "j"), "VolumeUnavailable")

    spec = claim_spec(add_class(cluster, DRIVER))
    cluster.create({"metadata": {"name": "data"}, "spec": spec}, storage.VOLUME_CLAIMS)
    first = cluster.await_phase(PODS, "j-main-0", "Running").metadata.uid
    assert cluster.get(storage.VOLUME_CLAIMS, "data").selected_node == "node-0"

    cluster.annotate(storage.VOLUME_CLAIMS, "data", {storage.SELECTED_NODE: None})
    cluster.eventually(
        lambda: [p for p in cluster.pods() if p.metadata.uid != first and p.spec.node_name]
    )
    assert cluster.get(storage.VOLUME_CLAIMS, "data").selected_node == "node-0"


def test_a_gang_that_avoids_itself_starts_when_it_has_a_node_each(cluster):
    cluster.add_node("node-0")
    task = builders.task(replicas=2, labels={"app": "web"}, affinity=apart_from("web"))
    cluster.create(builders.job("j", task))
    cluster.eventually(lambda: reason(cluster, "j"), "ConstraintsUnmet")

    cluster.add_node("node-1")
    cluster.await_phase(JOBS, "j", "Running")
    assert sorted(pod.spec.node_name for pod in cluster.pods("j")) == ["node-0", "node-1"]
