"""Each rule of the checker, shown a small history that keeps it and one that breaks it."""

from collections import Counter

import pytest

from sandbox.nodes import builder
from tests.faults.checker import check
from tests.faults.objects import (
    ADA,
    BOB,
    BOTH_CHOSE,
    CALM,
    CORDONED,
    DONE,
    END,
    FAILED,
    FLOW,
    FORBID,
    GPUS,
    GROUP,
    MAINTAINED,
    ON_X,
    ONCE,
    PLACES,
    PREEMPTED,
    SHARDS,
    TIMED_OUT,
    array,
    carded,
    claim,
    claimant,
    cron_run,
    gone,
    group,
    history,
    in_force,
    job,
    lease,
    moved,
    offered,
    other_job,
    pod,
    reserved,
    shard,
    state,
    thing,
    top,
    trial,
    trial_pod,
    waiting,
    weather,
)
from tests.faults.scheduling import BROKEN, FORBIDDEN_NODE, PLUGIN
from tests.faults.soak import EXPECTED, never_happened


def violations(*story):
    return [text.split(": ")[1] for text in check(history(*story)).violations]


STORIES = {
    "a reservation in each queue": ([group("g"), group("h", "top"), reserved("g", "h")], []),
    "two in one queue": ([group("g"), group("h"), reserved("g", "h")], ["reservation"]),
    "one on a node that is of no use": ([reserved("g", node=FORBIDDEN_NODE)], ["reservation"]),
    "a reservation that was used": (
        [group("g"), reserved("g"), pod(), reserved(), gone(group("g")), *END],
        [],
    ),
    "one that led to no start": ([reserved("h"), reserved(), *END], ["reservation"]),
    "one left over": ([group("g"), reserved("g"), pod(), gone(group("g")), *END], ["reservation"]),
    "a move": ([*PLACES, *moved(0)], []),
    "a move without consent": ([*PLACES, *moved(0, movable="false")], ["move"]),
    "a move to nowhere": ([offered(1), *moved(0)], ["move"]),
    "a move beyond the budget": ([*PLACES, *moved(0), 3599, *moved(1)], ["move"]),
    "a move in the next hour": ([*PLACES, *moved(0), 3601, *moved(1)], []),
    "a forgotten move": (
        [*PLACES, *moved(0), state(past_moves={"j-main-0": 0}), state()],
        ["move"],
    ),
    "a reload": ([offered(1), in_force(1), offered(2), in_force(2), *END], []),
    "a missed reload": ([offered(1), in_force(1), offered(2), *END], ["configuration"]),
    "a broken file in force": ([offered(1, {BROKEN: "true"}), in_force(1)], ["configuration"]),
    "back to an older file": (
        [offered(1), offered(2), in_force(2), in_force(1)],
        ["configuration"],
    ),
    "an exception that is named": ([waiting("SchedulerError", f"plugin {PLUGIN} failed")], []),
    "one that is not": ([waiting("SchedulerError", "something failed")], ["plugin"]),
    "a filter passed over": ([pod(node=FORBIDDEN_NODE)], ["plugin"]),
    "each in its shard": ([*SHARDS, pod(0), pod(1, "m", scheduler="second"), DONE], []),
    "a bind in the other shard": ([*SHARDS, pod(node="m")], ["shard"]),
    "a node taken unasked": ([shard("volcano", ["n"], ["n", "m"])], ["shard"]),
    "a node never given back": ([*SHARDS, shard("second", [], ["m"]), *END], ["shard"]),
    "two shards beyond one limit": (
        [*SHARDS, pod(0, cpu=4), pod(1, "m", cpu=3, scheduler="second")],
        ["limit"],
    ),
    "a device each": ([GPUS, claim(0, "a"), claimant(0), claim(1, "b"), claimant(1)], []),
    "a bind before the allocation": ([GPUS, claim(0), claimant(0)], ["device"]),
    "a device on another node": ([GPUS, claim(0, "a"), claimant(0, "m")], ["device"]),
    "one device in two claims": (
        [GPUS, claimant(0, None), claimant(1, None), claim(0, "a"), claim(1, "a")],
        ["device"],
    ),
    "two shards choose one device": (BOTH_CHOSE, []),
    "and both bind": ([*BOTH_CHOSE, claimant(1, scheduler="second")], ["device"]),
    "a device taken from a running pod": ([GPUS, claim(0, "a"), claimant(0), claim(0)], ["device"]),
    "a device never given back": ([GPUS, claim(0, "a"), *END], ["orphan"]),
    "claims beyond a model's quota": (
        [top("gpu-quota", "A100=1"), GPUS, claim(0, "a"), claimant(0), claim(1, "b"), claimant(1)],
        ["limit"],
    ),
    "one trial at a time": ([array(), *trial(0), *trial(1), trial_pod(0)], []),
    "a trial too many": ([array(), *trial(0), *trial(1), trial_pod(0), trial_pod(1)], ["limit"]),
    "a trial twice": ([array(), *trial(0), *trial(0, uid="again")], ["twice"]),
    "skipped trials": ([array(), array("Completed", succeeded=2)], ["wrong end"]),
    "within a model's quota": ([top("gpu-quota", "T4=0.6,H100=0"), carded(0)], []),
    "beyond a model's quota": ([top("gpu-quota", "T4=0.5"), carded(0)], ["limit"]),
    "beyond a user's GPUs": ([top("per-user", "gpus=0.5"), carded(0)], ["limit"]),
    "one Job each": ([top("per-user", "running=1"), pod(0), pod(1), *other_job(BOB)], []),
    "a user's second Job": ([top("per-user", "running=1"), pod(0), *other_job({})], ["limit"]),
    "a member": ([top("allowed-users", "ada"), *other_job(ADA)], []),
    "a stranger": ([top("allowed-users", "ada"), *other_job(BOB)], ["stranger"]),
    "another submitter": ([job(notes=ADA)], ["submitter"]),
    "a run without its CronJob's submitter": (
        [thing("CronJob", "c", spec={}, notes=ADA), cron_run("a", "1")],
        ["submitter"],
    ),
    "an eviction in time": ([top("min-run-time", "10s"), pod(), 10, PREEMPTED], []),
    "an early eviction": ([top("min-run-time", "10s"), pod(), 5, PREEMPTED], ["evicted early"]),
    "an end at the limit": ([top("max-run-time", "10s"), pod(), 10, TIMED_OUT], []),
    "an end before it": ([top("max-run-time", "10s"), pod(), 5, TIMED_OUT], ["ended early"]),
    "a full node": ([pod(0, cpu=2), pod(1, cpu=2)], []),
    "an overfull node": ([pod(0, cpu=2), pod(1, cpu=3)], ["limit"]),
    "room that a finished pod left": ([pod(cpu=4), DONE, pod(1, cpu=4)], []),
    "an overfull parent queue": ([pod(0, cpu=4), pod(1, "m", cpu=3)], ["limit"]),
    "the right card": ([carded(0, "GPU-n-0")], []),
    "another card": ([carded(0, "GPU-n-1")], ["wrong card"]),
    "an overfull card": ([carded(0), carded(1)], ["limit"]),
    "a card that was always cordoned": ([CORDONED, pod(node="x", notes=ON_X)], ["cordon"]),
    "a cordon that may not have been seen": (
        [builder.node("x", cards=1), CORDONED, pod(node="x", notes=ON_X)],
        [],
    ),
    "a bind during maintenance": ([MAINTAINED, 5, pod(node="x")], ["maintenance"]),
    "a bind after it": ([MAINTAINED, 60, pod(node="x")], []),
    "a rerun": ([DONE, gone(DONE), pod(uid="2")], ["rerun"]),
    "a retry": ([DONE, gone(DONE), pod(uid="2", notes={"volcano.sh/job-retry-count": "1"})], []),
    "one failure, one retry": ([FAILED, job(retries=1)], []),
    "one failure, two retries": ([FAILED, job(retries=1), job(retries=2)], ["retry"]),
    "a failure that spent nothing": ([FAILED, DONE, job("Completed", notes=ONCE)], ["retry"]),
    "two cron runs": ([cron_run("a", "1"), cron_run("b", "2")], []),
    "one cron run twice": ([cron_run("a", "1"), cron_run("b", "1")], ["twice"]),
    "forbidden overlap": ([FORBID, cron_run("a", "1"), cron_run("b", "2")], ["twice"]),
    "a step out of turn": ([FLOW, job(name="f-b", owner=("JobFlow", "f"))], ["order"]),
    "a good end": ([DONE, job("Completed"), weather("judge")], []),
    "a needless failure": ([job("Failed")], ["wrong end"]),
    "success without work": ([job("Completed")], ["wrong end"]),
    "no end": ([weather("judge")], ["unfinished"]),
    "a vanished Job": ([gone(job())], ["lost"]),
    "a group left over": ([GROUP, DONE, job("Completed"), weather("judge")], ["orphan"]),
    "a pod left over": ([pod(1), DONE, job("Completed"), weather("judge")], ["orphan"]),
    "a lease that ran out": ([lease("a", 0), lease("b", 15)], []),
    "a lease handed back": ([lease("a", 0), lease("", 0), lease("b", 1)], []),
    "a lease seized": ([lease("a", 0), lease("b", 14)], ["lease"]),
    "a gang in pieces": ([GROUP, pod(0), pod(1, None), *CALM], ["gang"]),
    "a gang whose rest cannot fit": ([GROUP, pod(0), pod(1, None, cpu=5), *CALM], []),
    "a gang mended in time": ([GROUP, pod(0), pod(1, None), CALM[0], 5, pod(1), *CALM], []),
}


@pytest.mark.parametrize(("story", "expected"), STORIES.values(), ids=STORIES)
def test_a_history(story, expected):
    assert violations(*story) == expected


def test_a_run_fails_for_each_thing_that_never_happened():
    seen = Counter(dict.fromkeys(EXPECTED, 1) | {"pods moved": 0})

    assert never_happened(seen, sharded=False) == ["not covered: there were no pods moved"]
    assert len(never_happened(seen, sharded=True)) == 3
