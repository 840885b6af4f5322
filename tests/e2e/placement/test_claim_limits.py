"""Queues' limits and the bill, for GPUs that pods get through ResourceClaims."""

import time

import pytest

from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import Verdict
from pyroclast.api.queue import QUEUES
from pyroclast.usage.reading import read_usage
from tests.e2e.harness.builders import job, task
from tests.e2e.harness.claims import Claims
from tests.scheduler.claim_world import from_template, named
from tests.scheduler.devices.dra.allocator.objects import device


def test_claimed_gpus_are_limited_shown_and_billed_once_across_a_restart(cluster):
    def told(name):
        group = cluster.group_of(name)
        verdict = group and group.verdict(Verdict.UNSCHEDULABLE)
        return verdict.message if verdict else ""

    def shown():
        status = cluster.get(QUEUES, team).status
        return str(status.allocated.get("deviceclass/gpu")), status.use and status.use.gpus

    def finish(*pods):
        """Returns the seconds from the first one's start to the last one's end."""
        start = min(cluster.await_phase(PODS, p, "Running").status.start_time for p in pods)
        cluster.eventually(lambda: time.time() > start.timestamp() + 1)
        for each in pods:
            cluster.finish(each)
        statuses = (cluster.await_phase(PODS, each, "Succeeded").status for each in pods)
        end = max(each.container_statuses[0].state.terminated.finished_at for each in statuses)
        return (end - start).total_seconds()

    def billed():
        rows = read_usage(cluster.client).rows(("queue", "model"))
        return {r["model"]: r["gpuHours"] * 3600 for r in rows if r["queue"] == team}

    claims, team = Claims(cluster), f"team-{cluster.namespace}"
    claims.add_node("a", [device(f"gpu-{at}", productName="NVIDIA L4") for at in range(4)])
    claims.template("one")
    claims.claim("shared")
    cluster.add_queue(team, capability={"deviceclass/gpu": 2})
    cluster.create(job("pair", task(replicas=2, resourceClaims=named("shared")), queue=team))
    cluster.create(job("own", task(resourceClaims=from_template("one")), queue=team))
    for name in ("pair", "own"):
        cluster.await_phase(JOBS, name, "Running")
    cluster.create(job("third", task(resourceClaims=from_template("one")), queue=team))
    cluster.eventually(lambda: "limited to 2 devices of class gpu; 2 are taken" in told("third"))
    cluster.eventually(shown, ("2", {"gpus": 2}))
    assert cluster.get(PODS, "third-main-0") is None

    seconds = finish("own-main-0")
    cluster.await_phase(PODS, "third-main-0", "Running")
    cluster.stop("controllers")
    seconds += finish("pair-main-0", "pair-main-1") + finish("third-main-0")
    cluster.eventually(claims.devices, [])
    cluster.restart("controllers")
    cluster.eventually(billed, {"L4": pytest.approx(seconds, abs=0.01)})
