"""A write is held up on its way, or its answer is, while the work moves on."""

import signal

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.cronjob import CRON_JOBS, SCHEDULED_TIMESTAMP
from pyroclast.api.job import JOBS
from pyroclast.api.meta import rfc3339
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from sandbox.nodes import keys
from scheduler.runtime.fence import FENCE
from tests.e2e.harness.builders import job, pod, vgpu
from tests.e2e.resilience.fleet import NEVER_EXPIRES, Fleet
from tests.faults.proxy import LOSE_REPLY, Delay, Trap
from tests.faults.rig import expire_lease

HAMI_LOCK = "hami.io/mutex.lock"


def overtake(cluster, path, limits, ending):
    """Catch a leader writing for the pod `late`, and have its successor bind `next` instead."""
    fleet, delay = Fleet(cluster, replacing=["scheduler"]), Delay(path)
    fleet.lines["scheduler"].delays.append(delay)
    leader = fleet.start("scheduler", NEVER_EXPIRES)
    cluster.create(pod("late", limits=limits, nodeSelector={"open": "yes"}))
    cluster.eventually(lambda: delay.sender)
    leader.signal(ending)
    cluster.eventually(lambda: not leader.running)
    if ending == signal.SIGKILL:
        expire_lease(cluster.client, "scheduler", leader)
    set_open(cluster, "no")
    cluster.create(pod("next", limits=limits))
    fleet.start("scheduler", NEVER_EXPIRES)
    cluster.eventually(lambda: cluster.get(PODS, "next").spec.node_name)
    delay.over = True
    cluster.eventually(lambda: delay.status is not None)
    return delay.status


def set_open(cluster, value):
    body = {"metadata": {"labels": {"open": value}}}
    cluster.client.patch(NODES, cluster.get(NODES, "node-0"), body)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_late_bind_cannot_share_the_card_that_the_successor_gave_away(cluster, ending):
    cluster.add_node(cards=1, labels={"open": "yes"})
    history = cluster.watch(PODS)

    assert overtake(cluster, "/late/binding", vgpu(10000), ending) == 409

    def once_given_away():
        states = (state for state in history.states() if "next" in state)
        return next((state["late"] for state in states if state["next"].spec.node_name), None)

    assert FENCE in cluster.eventually(once_given_away).metadata.annotations
    assert cluster.get(PODS, "late").spec.node_name == ""
    cluster.finish("next")
    set_open(cluster, "yes")
    cluster.await_phase(PODS, "late", "Running")


def test_a_late_lock_cannot_point_the_plugin_at_another_pod(cluster):
    cluster.add_node(cards=1, protocol="hami", labels={"open": "yes"})
    limits = {keys.HAMI_NUMBER: 1, "nvidia.com/gpumem": 10000}

    assert overtake(cluster, "/nodes/node-0", limits, signal.SIGKILL) == 409

    cluster.await_phase(PODS, "next", "Running")
    assert "late" not in cluster.get(NODES, "node-0").metadata.annotations.get(HAMI_LOCK, "")


def add_cron_job(cluster):
    """There is no node, so its first run never ends."""
    spec = {"schedule": "@every 1s", "concurrencyPolicy": "Forbid"}
    spec["jobTemplate"] = {"spec": job("")["spec"]}
    cluster.create({"metadata": {"name": "tick"}, "spec": spec}, CRON_JOBS)


def test_a_late_cron_run_does_not_start_beside_the_successors(cluster):
    fleet, delay = Fleet(cluster, replacing=["controllers"]), Delay("/jobs")
    fleet.lines["controllers"].delays.append(delay)
    leader = fleet.start("controllers", NEVER_EXPIRES)
    add_cron_job(cluster)
    cluster.eventually(lambda: delay.sender)
    leader.stop()
    expire_lease(cluster.client, "controllers", leader)
    fleet.start("controllers", NEVER_EXPIRES)
    (run,) = cluster.eventually(lambda: cluster.get(CRON_JOBS, "tick").status.active)

    delay.over = True

    cluster.eventually(lambda: delay.status, 422)
    assert list(cluster.phases(JOBS)) == [run.name]


def test_a_cron_run_counts_though_its_answer_is_lost_and_the_watch_is_stalled(cluster):
    fleet = Fleet(cluster, replacing=["controllers"])
    line = fleet.lines["controllers"]
    line.stalled = "/jobs"
    line.traps.append(Trap(LOSE_REPLY, left=1, methods=("POST",)))
    fleet.start("controllers", NEVER_EXPIRES)
    add_cron_job(cluster)

    cluster.eventually(lambda: "JobAlreadyActive" in {e.reason for e in cluster.events("tick")})

    assert (line.traps[0].sprung, len(cluster.list(JOBS))) == (1, 1)


def test_a_failure_spends_one_retry_though_no_status_write_is_answered(cluster):
    cluster.add_node()
    fleet = Fleet(cluster, replacing=["controllers"])
    fleet.start("controllers", NEVER_EXPIRES)
    cluster.create(job("a", policies=[{"event": "*", "action": "RestartPod"}]))
    first = cluster.await_phase(PODS, "a-main-0", "Running")
    fleet.lines["controllers"].traps.append(Trap(LOSE_REPLY, left=10**6, methods=("PATCH",)))

    cluster.annotate(PODS, first, {keys.EXIT_NOW: "1"})

    def replaced():
        return any(each.metadata.uid != first.metadata.uid for each in cluster.pods())

    cluster.eventually(lambda: replaced() or cluster.get(JOBS, "a").phase == "Failed")
    assert cluster.get(JOBS, "a").status.retry_count == 1


def test_two_cron_runs_that_both_passed_the_webhook_do_not_both_start(cluster):
    """As when a former leader's run is stored just before the status records its successor's."""
    cluster.stop("controllers")
    add_cron_job(cluster)
    tick = cluster.get(CRON_JOBS, "tick")
    for name, seconds in (("later", 2), ("earlier", 1)):
        run = job(name, annotations={SCHEDULED_TIMESTAMP: rfc3339(tick.metadata.created + seconds)})
        run["metadata"]["ownerReferences"] = [CRON_JOBS.owner_reference(tick)]
        cluster.create(run)
    groups = cluster.watch(POD_GROUPS)

    cluster.restart("controllers")

    cluster.eventually(lambda: list(cluster.phases(JOBS)), ["later"])
    started = cluster.eventually(lambda: {name for state in groups.states() for name in state})
    assert started == {cluster.get(JOBS, "later").group_name}
