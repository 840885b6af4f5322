"""A Job's attempts, on the real control plane."""

import itertools
import json

from msgspec.structs import replace

from pyroclast.api.attempts import HISTORY_KEY, read_history
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.controllers.steps import on, start
from tests.e2e.harness.builders import job, task, vgpu
from tests.scheduler.world import conf


def attempts(cluster, name):
    return read_history(cluster.get(JOBS, name).status).attempts


def without_history(each):
    held = {k: v for k, v in each.status.controlled_resources.items() if k != HISTORY_KEY}
    return replace(each.status, controlled_resources=held)


def test_a_job_that_runs_and_ends_gets_its_history_in_writes_that_happen_anyway(cluster):
    cluster.add_node(cards=2)
    writes = cluster.watch(JOBS)
    start(cluster, job("a", task(replicas=2, limits=vgpu(percent=100))))
    cards = sorted(cluster.devices(f"a-main-{index}")["main"][0]["card"] for index in range(2))
    for index in range(2):
        cluster.finish(f"a-main-{index}")
    cluster.await_phase(JOBS, "a", "Completed")
    cluster.eventually(lambda: cluster.list(POD_GROUPS), [])
    cluster.kubectl("delete", "pods", "--all")
    cluster.kubectl("replace", "-f", "-", stdin=json.dumps(cluster.raw(JOBS, "a")))

    (attempt,) = attempts(cluster, "a")
    assert (attempt.reason, attempt.nodes, attempt.gpus) == ("Completed", ["node-0"], cards)
    assert sorted(gpu for run in attempt.pods for gpu in run.gpus) == cards
    assert attempt.started <= attempt.ended
    cluster.eventually(lambda: writes.changes[-1].object.phase, "Completed")
    for (_, before), (_, after) in itertools.pairwise(writes.changes):
        assert before.status == after.status or without_history(before) != without_history(after)


def test_a_failure_that_no_controller_saw_keeps_its_message_after_the_pod_is_gone(cluster):
    cluster.add_node()
    start(cluster, job("a", maxRetry=2, policies=[on("PodFailed", "RestartJob")]))
    cluster.stop("controllers")
    cluster.pause("node-0")
    end = {"exitCode": 137, "reason": "OOMKilled", "message": "\x1b[31mno memory"}
    container = cluster.raw(PODS, "a-main-0")["status"]["containerStatuses"][0]
    status = {"phase": "Failed", "containerStatuses": [container | {"state": {"terminated": end}}]}
    cluster.client.patch(PODS, cluster.get(PODS, "a-main-0"), {"status": status}, sub="status")
    cluster.kubectl("delete", "pod", "a-main-0")
    cluster.resume("node-0")
    cluster.restart("controllers")
    cluster.finish("a-main-0", exit_code=3)

    state = cluster.await_phase(JOBS, "a", "Failed").status.state
    shown = cluster.pyroclast("job", "view", "a", "-n", cluster.namespace).stdout

    assert state.message.endswith("of pod a-main-0, which exited with code 3")
    assert [(each.reason, each.exit_code, each.nodes) for each in attempts(cluster, "a")] == [
        ("OOMKilled", 137, ["node-0"]),
        ("Error", 3, ["node-0"]),
    ]
    assert "  Attempt 1: pod a-main-0 ran out of memory (OOMKilled, exit code 137).\n" in shown
    assert "    | \\x1b[31mno memory\n" in shown
    assert HISTORY_KEY not in shown


def test_a_victim_knows_its_evictor_though_no_controller_ran_and_no_other_tenants_name(cluster):
    cluster.use_scheduler_conf(conf(actions="preempt"))
    cluster.add_node(cpu=2)
    cluster.add_priority_class("high", 100)
    start(cluster, job("low", task(replicas=2, cpu=1)))
    gate = [{"name": "example.com/hold"}]
    theirs = cluster.add_namespace()
    secret = job("secret", task(cpu=2, schedulingGates=gate), priorityClassName="high")
    secret["metadata"]["namespace"] = theirs
    pods = cluster.watch(PODS)
    cluster.create(job("high", task(cpu=2), priorityClassName="high"))
    cluster.finish("high-main-0")
    cluster.eventually(
        lambda: [each.reason for each in attempts(cluster, "low")], ["Preempted", ""]
    )
    cluster.eventually(lambda: cluster.get(JOBS, "low").status.running, 2)

    cluster.create(secret)
    (gated,) = cluster.eventually(lambda: cluster.client.list(PODS, theirs))
    cluster.stop("controllers")
    cluster.client.patch(PODS, gated, {"spec": {"schedulingGates": None}})
    cluster.eventually(lambda: cluster.pods("low"), [])
    cluster.restart("controllers")

    cluster.eventually(
        lambda: [(each.phrase, each.counts, each.nodes) for each in attempts(cluster, "low")],
        [
            ("was preempted by Job high of queue default", {"Preempted": 2}, ["node-0"]),
            ("was preempted by a job in queue default", {"Preempted": 2}, ["node-0"]),
        ],
    )
    told = "Evicted (preempt) for a job in queue default"
    cluster.eventually(lambda: told in [event.message for event in cluster.events("low-main-0")])
    visible = repr([pods.changes, cluster.events(), cluster.list(JOBS), cluster.list(POD_GROUPS)])
    assert "secret" not in visible
    assert theirs not in visible
