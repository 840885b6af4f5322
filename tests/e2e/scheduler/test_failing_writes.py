"""The main loop while one write goes unanswered, or keeps getting 500."""

import contextlib

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from pyroclast.kube.errors import ApiError
from sandbox import ports
from tests.e2e.harness.builders import job, pod, task
from tests.e2e.resilience.fleet import Fleet
from tests.e2e.scheduler.looking import await_cause, bound, running
from tests.faults.proxy import Delay
from tests.scheduler.world import conf

WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    Object,
    namespaced=False,
)
PROBED = {"resources": ["configmaps"], "operations": ["CREATE"]}


def break_writes(cluster, resource, operation, *, in_namespace):
    """A webhook that is down stands before these writes. Returns what removes it."""
    held = contextlib.ExitStack()
    cluster.defer(held.close)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}
    hook = {
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://{ports.HOST}:{ports.reserve(held)}"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": in_namespace}},
        "rules": [rule | {"operations": [operation]}, rule | PROBED],
    }
    made = cluster.create({"metadata": {"name": "down"}, "webhooks": [hook]}, WEBHOOKS)
    held.callback(cluster.client.delete, WEBHOOKS, made)
    cluster.eventually(lambda: is_in_force(cluster, in_namespace))
    return held.close


def is_in_force(cluster, namespace):
    try:
        body = {"metadata": {"name": "probe", "namespace": namespace}}
        cluster.client.create(CONFIG_MAPS, body, dryRun="All")
    except ApiError as error:
        return error.code == 500
    return False


def test_a_new_configuration_waits_for_no_bind_and_counts_those_under_way(cluster):
    cluster.add_node(cpu=2)
    fleet, delay = Fleet(cluster, replacing=["scheduler"]), Delay("/slow/binding")
    fleet.lines["scheduler"].delays.append(delay)
    fleet.start("scheduler")
    cluster.create(pod("slow", cpu=1))
    cluster.eventually(lambda: delay.sender)

    cluster.use_scheduler_conf(conf(without=["gang"]))
    cluster.create(job("no-gang", task("main", 2, cpu=1)))
    cluster.eventually(lambda: running(cluster), {"no-gang": 1})

    delay.over = True
    cluster.await_phase(PODS, "slow", "Running")
    assert bound(cluster)["no-gang"] == 1


def test_a_bind_that_keeps_failing_is_given_up_says_so_and_is_tried_again(cluster):
    cluster.add_node(cpu=1)
    mend = break_writes(cluster, "pods/binding", "CREATE", in_namespace=cluster.namespace)
    cluster.create(job("stuck", task(cpu=1)))
    assert "down.example.com" in await_cause(cluster, "stuck", Cause.BIND_FAILED)
    mend()
    cluster.await_phase(JOBS, "stuck", "Running")


def test_an_eviction_that_keeps_failing_is_given_up_for_another_victim(cluster):
    cluster.use_scheduler_conf(conf(actions="preempt"))
    cluster.add_node(cpu=2)
    for name, value in (("low", 1), ("high", 100)):
        cluster.add_priority_class(name, value)
    guarded = cluster.add_namespace()
    body = pod("lowest", cpu=1)
    body["metadata"]["namespace"] = guarded
    cluster.create(body)
    cluster.create(job("low", task(cpu=1), priorityClassName="low"))
    cluster.await_phase(JOBS, "low", "Running")
    cluster.eventually(lambda: cluster.client.get(PODS, guarded, "lowest").status.phase, "Running")
    break_writes(cluster, "pods/status", "UPDATE", in_namespace=guarded)

    cluster.create(job("high", task(cpu=1), priorityClassName="high"))
    await_cause(cluster, "high", Cause.EVICTING)
    cluster.eventually(lambda: running(cluster), {"high": 1})
    assert not cluster.client.get(PODS, guarded, "lowest").terminating
