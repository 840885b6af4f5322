"""Sharing a real control plane between teams."""

import json
from collections import Counter

import pytest

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, Verdict
from pyroclast.api.queue import ALLOWED_NAMESPACES, QUEUES
from pyroclast.kube.errors import ApiError
from tests.e2e.controllers.steps import order
from tests.e2e.harness.builders import job, pod, pod_group, task
from tests.e2e.sharing.manual import examples, reason

PAGE = "docs/administrators/queues.md"


def submit(cluster, name, queue, replicas=1, cpu=1):
    """Any one of its pods may run alone."""
    cluster.create(job(name, task(replicas=replicas, cpu=cpu), queue=queue, minAvailable=1))


def bound(cluster):
    pods = (each for each in cluster.pods() if each.spec.node_name and not each.finished)
    return dict(Counter(each.metadata.labels.get(names.JOB_NAME) for each in pods))


def apply_guide(cluster):
    """Its namespace list is pointed at the test's own namespace."""
    queues = examples(PAGE)["Queue"].replace("interns-2027", cluster.namespace)
    cluster.kubectl("apply", "-f", "-", stdin=queues)
    cluster.eventually(lambda: all(queue.status.state for queue in cluster.list(QUEUES)))


def test_the_guides_weights_divide_a_cluster_and_closing_a_parent_stops_its_children(cluster):
    apply_guide(cluster)
    submit(cluster, "serve", "product", 4, cpu=8)
    submit(cluster, "train", "training", 4, cpu=8)
    cluster.eventually(lambda: all(" no nodes" in reason(cluster, j) for j in ("serve", "train")))
    cluster.eventually(lambda: len(cluster.pods()), 8)
    cluster.add_node(cpu=32)
    cluster.eventually(lambda: bound(cluster), {"train": 3, "serve": 1})

    order(cluster, QUEUES, cluster.get(QUEUES, "research"), "CloseQueue", namespace="default")
    cluster.eventually(lambda: cluster.get(QUEUES, "training").state, "Closing")
    cluster.eventually(lambda: "is closed" in reason(cluster, "train"))
    cluster.add_node("more", cpu=32)
    cluster.eventually(lambda: bound(cluster), {"train": 3, "serve": 4})


def test_the_guides_interns_run_two_jobs_at_a_time(cluster):
    cluster.add_node()
    apply_guide(cluster)
    for name in "abc":
        submit(cluster, name, "interns")
        cluster.eventually(lambda name=name: cluster.group_of(name))
    cluster.eventually(lambda: "limited to 2 running jobs" in reason(cluster, "c"))
    assert not cluster.pods("c")
    cluster.finish("a-main-0")
    cluster.eventually(lambda: bound(cluster), {"b": 1, "c": 1})


def test_a_namespace_list_binds_jobs_podgroups_and_plain_pods(cluster):
    cluster.add_node()
    cluster.add_queue("private", annotations={ALLOWED_NAMESPACES: cluster.namespace})
    cluster.create(pod_group("early", queue="private"))
    cluster.annotate(QUEUES, "private", {ALLOWED_NAMESPACES: "others"})
    for body in (job("j", queue="private"), pod_group("g", queue="private")):
        cluster.eventually(lambda body=body: "namespace" in refusal(cluster, body))
    cluster.create(pod("plain", group="early"))

    def barred():
        condition = cluster.get(POD_GROUPS, "early").verdict(Verdict.UNSCHEDULABLE)
        return condition and "not open to namespace" in condition.message

    cluster.eventually(barred)
    assert not bound(cluster)
    cluster.annotate(QUEUES, "private", {ALLOWED_NAMESPACES: None})
    cluster.await_phase(PODS, "plain", "Running")


def refusal(cluster, body):
    try:
        cluster.create(body, dryRun="All")
    except ApiError as error:
        return str(error)
    return ""


def test_q2_a_child_larger_than_its_parent_is_refused_and_harmless_if_stored(cluster):
    cluster.add_node()
    cluster.add_queue("parent", capability={"cpu": 2})
    with pytest.raises(ApiError, match="capability"):
        cluster.add_queue("child", parent="parent", capability={"cpu": 8})
    store_unchecked(cluster, "child", parent="parent", capability={"cpu": 8})
    submit(cluster, "inside", "child", 3)
    submit(cluster, "outside", "default", 3)
    cluster.eventually(lambda: "Queue parent is limited to 2 CPUs" in reason(cluster, "inside"))
    cluster.eventually(lambda: bound(cluster), {"inside": 2, "outside": 3})


def store_unchecked(cluster, name, **spec):
    """As if the queue dated from before the webhook was installed."""

    def select(selector):
        patch = [{"op": "add", "path": "/webhooks/0/objectSelector", "value": selector}]
        hook = "validatingwebhookconfiguration/volcano-admission-service-queues-validate"
        cluster.kubectl("patch", hook, "--type=json", "-p", json.dumps(patch))

    cluster.defer(select, {})
    select({"matchExpressions": [{"key": "unchecked", "operator": "DoesNotExist"}]})
    metadata = {"name": name, "labels": {"unchecked": "true"}}
    body = {"apiVersion": QUEUES.api_version, "kind": "Queue", "metadata": metadata, "spec": spec}
    cluster.eventually(lambda: refusal(cluster, body), "")
    cluster.create(body)
    cluster.eventually(lambda: cluster.get(QUEUES, name).status.state)


def test_fair_share_remembers_across_a_restart(cluster):
    cluster.use_scheduler_conf(examples(PAGE)[""].replace("writeEvery: 10s", "writeEvery: 100ms"))
    cluster.add_node(cpu=4)
    for name in ("busy", "idle"):
        cluster.add_queue(name)
    submit(cluster, "past", "busy", cpu=4)
    cluster.finish("past-main-0")

    def remembered():
        state = cluster.client.get(CONFIG_MAPS, "volcano-system", "volcano-scheduler-state")
        account = json.loads(state.data.get("fairshare", "{}")).get("busy") if state else None
        return account and account["average"].get("cpu") and not account["holding"]

    cluster.eventually(remembered)
    submit(cluster, "filler", "default", cpu=4)
    cluster.await_phase(JOBS, "filler", "Running")
    for name in ("busy", "idle"):
        submit(cluster, name, name, cpu=4)
        cluster.eventually(lambda name=name: cluster.pods(name))
    cluster.stop("scheduler")
    cluster.finish("filler-main-0")
    cluster.restart("scheduler")
    cluster.eventually(lambda: bound(cluster), {"idle": 1})
