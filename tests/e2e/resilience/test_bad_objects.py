"""What was stored while the webhook was off is set aside with an event, and the rest goes on."""

import contextlib
import json

from pyroclast.api import names
from pyroclast.api.core import EVENTS, NAMESPACES
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.queue import QUEUES
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError
from tests.e2e.harness.builders import job, pod, pod_group, task, vgpu

HUGE = 2 * 10**9
_GROUP = "admissionregistration.k8s.io/v1"
_CONFIGURATIONS = [
    Resource(_GROUP, kind, f"{kind.lower()}s", Object, namespaced=False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
]


@contextlib.contextmanager
def webhook_off(cluster):
    def select(selector):
        change = [{"op": "add", "path": "/webhooks/0/objectSelector", "value": selector}]
        for resource in _CONFIGURATIONS:
            for each in cluster.client.list(resource):
                cluster.client.patch(resource, each, change, kind="json")
        cluster.eventually(reviewed, (not selector,) * 2)

    def reviewed():
        """Whether a Job is given defaults, and whether a bad queue is refused."""
        defaulted = cluster.create(job("probe"), dryRun="All").spec.min_available == 1
        try:
            orphan = {"metadata": {"name": "probe"}, "spec": {"parent": "absent"}}
            cluster.create(orphan, QUEUES, dryRun="All")
        except ApiError:
            return defaulted, True
        return defaulted, False

    try:
        select({"matchLabels": {"nothing": "has-this"}})
        yield
    finally:
        select({})


def store_bottomless(cluster, name, levels):
    body = json.dumps(job(name, task(unknown="HERE")))
    text = body.replace('"HERE"', "[" * levels + "]" * levels)
    where = calls.path(JOBS, cluster.namespace)
    cluster.kubectl("create", "--raw", where, "-f", "-", stdin=text)


def store_bad_objects(cluster):
    """Returns, by name, words that a warning about each must hold."""
    create, spec = cluster.create, job("")["spec"]
    create(job("billions", task(replicas=HUGE), plugins={"svc": []}))
    create(job("gibberish", task(cpu="lots")))
    create(job("astronomic", task(replicas=3, cpu="9e18", memory="8Ei")))
    create(job("plugged", plugins={"nonsense": []}))
    store_bottomless(cluster, "bottomless", 4000)
    store_bottomless(cluster, "deep", 300)
    create(pod_group("vast", HUGE, minResources={"cpu": "9e18"}, minTaskMember={"a": HUGE}))
    create(pod("member", group="vast", limits=vgpu(HUGE, cards=HUGE)))
    create(pod("garbled", nodeName="odd", limits=vgpu(1), annotations={names.VGPU_ASSIGNED: ",:"}))
    for name, parent in (("hen", "egg"), ("egg", "hen")):
        create({"metadata": {"name": name}, "spec": {"parent": parent}}, QUEUES)
    create(job("looped", queue="hen"))
    cron = {"schedule": "never", "jobTemplate": {"spec": spec}}
    create({"metadata": {"name": "cron"}, "spec": cron}, CRON_JOBS)
    steps = [{"name": "a", "dependsOn": {"targets": ["a"]}}]
    create({"metadata": {"name": "flow"}, "spec": {"flows": steps}}, JOB_FLOWS)
    return {
        "billions": "100000 replicas",
        "gibberish": "'lots' is not a quantity",
        "astronomic": "CPUs",
        "plugged": "no plugin nonsense",
        "bottomless": "nested",
        "deep": "nested",
        "vast": f"Its {HUGE} pods need",
        "garbled": names.VGPU_ASSIGNED,
        "looped": "hen",
        "cron": "5 fields",
        "flow": "cycle",
    }


def unreported(cluster, wanted):
    warnings = [event for event in cluster.list(EVENTS) if event.type == "Warning"]
    said = [(event.involved_object.name, event.message) for event in warnings]
    return [
        name
        for name, words in wanted.items()
        if not any(about == name and words in message for about, message in said)
    ]


def run_a_good_job(cluster, name):
    cluster.create(job(name, task(replicas=2, cpu=1, limits=vgpu(1000), run_for="1ms")))
    pods = (f"{name}-main-0", f"{name}-main-1")
    cluster.eventually(lambda: [cluster.phases().get(each) for each in pods], ["Succeeded"] * 2)
    cluster.eventually(lambda: cluster.get(JOBS, name).phase, "Completed")


def test_each_is_reported_and_good_work_runs_before_and_after_a_restart(cluster):
    cluster.add_node(cards=1)
    cluster.add_node("odd", cards=1, simulated=False)
    with webhook_off(cluster):
        wanted = store_bad_objects(cluster)

    cluster.eventually(lambda: unreported(cluster, wanted), [])
    run_a_good_job(cluster, "before")
    cluster.restart("controllers")
    cluster.restart("scheduler")
    run_a_good_job(cluster, "after")
    assert cluster.pods("billions") == []


def test_a_job_whose_namespace_is_being_deleted_holds_nothing(cluster):
    cluster.add_node(cpu=2)
    doomed = cluster.add_namespace()
    cluster.stop("controllers")
    cluster.stop("controller-manager")  # so that the Job outlives its namespace's deletion
    body = job("late", task(replicas=2, cpu=1), plugins={"svc": []})
    body["metadata"]["namespace"] = doomed
    cluster.create(body)
    cluster.client.delete(NAMESPACES, cluster.client.get(NAMESPACES, "", doomed))
    cluster.eventually(lambda: refuses_pods(cluster, doomed))
    cluster.restart("controllers")

    # Such a namespace takes no events, so the reason is in the Job's state.
    state = cluster.eventually(
        lambda: cluster.client.get(JOBS, doomed, "late").status.state.message
    )
    assert "being terminated" in state
    cluster.create(job("next", task(replicas=2, cpu=1)))
    cluster.await_phase(JOBS, "next", "Running")


def refuses_pods(cluster, namespace):
    body = pod("probe")
    body["metadata"]["namespace"] = namespace
    try:
        cluster.create(body, PODS, dryRun="All")
    except ApiError as error:
        return "being terminated" in str(error)
    return False
