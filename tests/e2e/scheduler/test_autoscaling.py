"""What the scheduler writes for an autoscaler. `tests/autoscalers` runs the real ones."""

import json
import socket
import time

import pytest

from pyroclast.api import names, policy
from pyroclast.api.autoscalers import NO_SCALE_DOWN, STATUS_CONFIG_MAP
from pyroclast.api.core import CONFIG_MAPS, NODES
from pyroclast.api.meta import rfc3339
from pyroclast.api.pod import PODS
from pyroclast.api.provisioning import (
    ATOMIC_SCALE_UP,
    CONSUMES,
    POD_TEMPLATES,
    PROVISIONING_REQUESTS,
)
from scheduler.runtime.autoscaling.placeholders import LABEL
from tests.e2e.harness import builders


@pytest.fixture
def status(cluster):
    metadata = {"namespace": "kube-system", "name": STATUS_CONFIG_MAP}
    made = cluster.client.create(CONFIG_MAPS, {"metadata": metadata})
    cluster.defer(cluster.client.delete, CONFIG_MAPS, made)
    return made


def reasons(pods):
    conditions = (pod.condition("PodScheduled") for pod in pods)
    return sorted(each.reason if each else "" for each in conditions)


def placeholders(cluster):
    return cluster.client.list(PODS, names.SYSTEM_NAMESPACE, labelSelector=LABEL)


def test_placeholders_and_pods_call_for_what_the_queue_allows_until_the_autoscaler_goes(
    cluster, status
):
    cluster.add_node(cpu=8, labels={"pool": "a"})
    cluster.add_queue("team", capability={"cpu": 32})
    cluster.create(builders.pod_group("spark", minResources={"cpu": 12}))
    cluster.create(builders.pod("driver", group="spark", cpu=4, nodeSelector={"pool": "a"}))
    elastic = builders.task("main", 3, cpu=16)
    cluster.create(builders.job("elastic", elastic, queue="team", minAvailable=1))

    wanted = ["QueueLimit", "Unschedulable", "Unschedulable"]
    cluster.eventually(lambda: reasons(cluster.pods("elastic")), wanted)
    cluster.eventually(lambda: reasons(placeholders(cluster)), ["Unschedulable"] * 2)
    for pod in placeholders(cluster):
        assert pod.spec.node_selector == {"pool": "a"}
        assert pod.spec.containers[0].resources.requests == {"cpu": "4"}

    assert "docs/administrators/autoscaling.md" in cluster.pyroclast("preflight").stdout

    cluster.client.delete(CONFIG_MAPS, status)
    cluster.eventually(lambda: placeholders(cluster), [])


@pytest.mark.usefixtures("status")
def test_placeholders_go_with_the_schedulers_pod(cluster):
    if not (name := socket.gethostname()).islower():
        pytest.skip("no pod can have this machine's name")
    body = builders.pod(name, schedulerName="nobody")
    body["metadata"]["namespace"] = names.SYSTEM_NAMESPACE
    own = cluster.client.create(PODS, body)
    cluster.defer(cluster.client.delete, PODS, own)
    cluster.add_node(cpu=8)
    cluster.create(builders.pod_group("spark", minResources={"cpu": 12}))
    cluster.create(builders.pod("driver", group="spark", cpu=6))
    cluster.eventually(lambda: len(placeholders(cluster)), 1)
    cluster.stop("scheduler")
    cluster.client.delete(PODS, own)
    cluster.eventually(lambda: placeholders(cluster), [])


@pytest.mark.usefixtures("status")
def test_a_starting_gangs_nodes_are_annotated_and_an_administrators_annotation_stays(cluster):
    def annotations():
        found = (node.metadata.annotations for node in cluster.client.list(NODES))
        return [{k for k in each if k in NO_SCALE_DOWN or "/kept-" in k} for each in found]

    cluster.add_node("node-0", cpu=4, annotations={NO_SCALE_DOWN[0]: "true"})
    cluster.add_node("node-1", cpu=4)
    cluster.pause("node-1")
    cluster.create(builders.job("gang", builders.task("main", 2, cpu=4)))
    cluster.eventually(lambda: all(each > set(NO_SCALE_DOWN) for each in annotations()))
    cluster.resume("node-1")
    cluster.eventually(annotations, [{NO_SCALE_DOWN[0]}, set()])


@pytest.fixture
def served(cluster):
    kind = PROVISIONING_REQUESTS
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    name = f"{kind.plural}.{kind.group}"
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [version],
        },
    }
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(definition))
    cluster.defer(cluster.kubectl, "delete", "crd", name)
    cluster.kubectl("wait", "--for=condition=Established", "crd", name)
    cluster.restart("scheduler")  # or it would find the new kind only in 30 s


@pytest.mark.usefixtures("served")
def test_a_request_is_made_again_after_it_fails_and_goes_when_the_gang_starts(cluster):
    def requests():
        return {each.metadata.name[-2:]: each for each in cluster.list(PROVISIONING_REQUESTS)}

    def answer(request, kind, at):
        condition = {"type": kind, "status": "True", "lastTransitionTime": rfc3339(at)}
        cluster.client.patch(
            PROVISIONING_REQUESTS, request, {"status": {"conditions": [condition]}}
        )

    cluster.add_queue("atomic", annotations={policy.PROVISIONING_CLASS: ATOMIC_SCALE_UP})
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    task = builders.task("main", 2, cpu=4, topologySpreadConstraints=[spread])
    cluster.create(builders.job("gang", task, queue="atomic"))
    first = cluster.eventually(lambda: requests().get("-1"))
    (pods,) = first.spec.pod_sets
    template = cluster.raw(POD_TEMPLATES, pods.pod_template_ref.name)["template"]["spec"]
    assert (first.spec.provisioning_class_name, pods.count) == (ATOMIC_SCALE_UP, 2)
    assert template["topologySpreadConstraints"] == [spread]
    cluster.eventually(lambda: reasons(cluster.pods()), ["AwaitingProvisioning"] * 2)

    answer(first, "Failed", time.time() - 60)
    cluster.eventually(lambda: list(requests()), ["-2"])
    answer(second := requests()["-2"], "Provisioned", time.time())
    cluster.add_node(cpu=8, labels={"zone": "a"})
    cluster.eventually(lambda: list(cluster.phases().values()), ["Running"] * 2)
    assert {pod.metadata.annotations[CONSUMES] for pod in cluster.pods()} == {second.metadata.name}
    cluster.eventually(lambda: [*requests(), *cluster.list(POD_TEMPLATES)], [])
