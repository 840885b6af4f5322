"""Each rule of the checker, shown a small history that keeps it and one that breaks it."""

import copy
import json
from collections import Counter

import pytest

from sandbox.nodes import builder, keys
from tests.faults import bills
from tests.faults.arrays import ARRAY
from tests.faults.checker import EXPECTED_END, EXPECTED_FAILURES, PARTLY_BOUND, WEATHER, check
from tests.faults.hardware import CORDONED_GPUS, MAINTENANCE
from tests.faults.scheduling import BROKEN, CONFIG_KEY, CONFIG_MAP, FORBIDDEN_NODE, PLUGIN
from tests.faults.soak import EXPECTED, never_happened

SLICE = "GPU-n-0,NVIDIA,9000,10:"


def thing(kind, name, *, owner=None, notes=None, uid=None, **fields):
    owners = (
        [{"kind": owner[0], "name": owner[1], "uid": owner[1], "controller": True}] if owner else []
    )
    metadata = {"namespace": "faults", "name": name, "uid": uid or name, "ownerReferences": owners}
    return {"kind": kind, "metadata": metadata | {"annotations": notes or {}}, **fields}


def pod(index=0, node="n", phase="Running", cpu=1, notes=None, scheduler="volcano", **options):
    notes = {"volcano.sh/queue-name": "q", "scheduling.k8s.io/group-name": "g", **(notes or {})}
    spec = {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpu}}}]}
    spec["schedulerName"] = scheduler
    fields = {"spec": spec, "status": {"phase": phase}, "notes": notes, **options}
    return thing("Pod", f"j-main-{index}", owner=("Job", "j"), **fields)


def job(phase="Running", retries=0, name="j", **options):
    status = {"state": {"phase": phase}, "retryCount": retries}
    spec = {"tasks": [{"name": "main", "replicas": 1}]}
    return thing("Job", name, spec=spec, status=status, **options)


def carded(index, given=None):
    notes = {"volcano.sh/vgpu-ids-new": SLICE}
    if given:
        notes[keys.DEVICES] = json.dumps({"main": [{"card": given, "memory": 9000, "cores": 10}]})
    return pod(index, notes=notes)


def cron_run(name, due):
    notes = {"volcano.sh/cronjob-scheduled-timestamp": due}
    return job(name=name, owner=("CronJob", "c"), notes=notes)


def weather(text):
    return thing("ConfigMap", WEATHER, data={"is": text})


def lease(holder, second):
    at = f"2026-01-01T00:00:{second:02}.000000Z"
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15}
    return thing("Lease", "l", spec=spec | {"acquireTime": at, "renewTime": at})


def gone(each):
    return each | {"gone": True}


def history(*story):
    """A number in the story lets that many seconds pass."""
    node = builder.node("n", cpu=4, cards=1)
    queues = [
        thing("Queue", "q", spec={"parent": "top"}),
        thing("Queue", "top", spec={"capability": {"cpu": 6}}),
    ]
    changes, now = [], 0
    for each in [node, builder.node("m", cpu=4), *queues, job(), *story]:
        if isinstance(each, int):
            now += each
            continue
        key, stored = f"{each['kind']}/{each['metadata']['name']}", copy.deepcopy(each)
        stored = None if "gone" in each else stored
        changes.append({"at": now, "revision": len(changes), "key": key, "object": stored})
    return changes


def violations(*story):
    return [text.split(": ")[1] for text in check(history(*story)).violations]


DONE, FAILED = pod(phase="Succeeded"), pod(phase="Failed")
GROUP = thing("PodGroup", "g", owner=("Job", "j"), spec={"minMember": 2})
FORBID = thing("CronJob", "c", spec={"concurrencyPolicy": "Forbid"})
FLOW = thing("JobFlow", "f", spec={"flows": [{"name": "b", "dependsOn": {"targets": ["a"]}}]})
CALM = [weather("calm"), PARTLY_BOUND + 1, job()]
ONCE = {EXPECTED_FAILURES: "1"}
ON_X = {"volcano.sh/vgpu-ids-new": "GPU-x-0,NVIDIA,9000,10:"}
CORDONED = builder.node("x", cards=1, annotations={CORDONED_GPUS: "GPU-x-0"})
MAINTAINED = builder.node("x", annotations={MAINTENANCE: "1970-01-01T00:00Z/1970-01-01T00:01Z"})
ADA, BOB = ({"pyroclast.io/submitted-by": user} for user in ("ada", "bob"))
PREEMPTED = pod()
PREEMPTED["status"]["conditions"] = [
    {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
]
TIMED_OUT = job("Failed", notes={EXPECTED_END: "Failed"})
TIMED_OUT["status"]["state"]["reason"], TIMED_OUT["spec"]["queue"] = "TimeLimitExceeded", "q"


def top(setting, value):
    return thing("Queue", "top", spec={}, notes={f"pyroclast.io/{setting}": value})


def other_job(user):
    place = thing("Pod", "k-main-0", owner=("Job", "k"), notes={"volcano.sh/queue-name": "q"})
    theirs = pod() | place
    return [job(name="k", notes=user), theirs]


def array(phase="Running", **counts):
    made = job(phase, name="a", notes={ARRAY: "0-1%1"})
    made["status"] |= counts
    return made


def of_array(each):
    each["metadata"]["labels"] = {"pyroclast.io/array-name": "a"}
    return each


def trial(index, uid=None):
    """Its Job, as it is created and as it starts."""
    options = {"name": f"a-{index}", "uid": uid, "owner": ("Job", "a")}
    return [of_array(job(phase, **options)) for phase in ("", "Pending")]


def trial_pod(index):
    return of_array(pod() | thing("Pod", f"a-{index}-main-0", owner=("Job", f"a-{index}")))


def state(**records):
    data = {key.replace("_", "-"): json.dumps(value) for key, value in records.items()}
    made = thing("ConfigMap", "volcano-scheduler-state", data=data)
    made["metadata"]["namespace"] = "volcano-system"
    return made


def reserved(*groups, node="n"):
    reservation = {"purpose": "seniority", "nodes": {node: []}}
    return state(claims={f"faults/{each}": reservation for each in groups})


def group(name, queue="q", **fields):
    return thing("PodGroup", name, spec={"queue": queue, "minMember": 1}, **fields)


def waiting(reason, message):
    condition = {"type": "Unschedulable", "status": "True", "reason": reason, "message": message}
    return group("g", status={"conditions": [condition]})


def configuration(version):
    tiers = [{"plugins": [{"name": PLUGIN, "arguments": {"version": version}}]}]
    return json.dumps({"tiers": tiers, "configurations": [{"arguments": {"movesPerHour": 1}}]})


def offered(version, notes=None):
    made = thing("ConfigMap", CONFIG_MAP, notes=notes, data={CONFIG_KEY: configuration(version)})
    made["metadata"]["namespace"] = "volcano-system"
    return made


def in_force(version):
    return state(configuration={"text": configuration(version)})


def moved(index, movable="true"):
    notes = {"pyroclast.io/released": "Moved", "pyroclast.io/movable": movable}
    return [pod(index), pod(index, notes=notes)]


def shard(name, desired, in_use):
    return thing("NodeShard", name, spec={"nodesDesired": desired}, status={"nodesInUse": in_use})


def claim(index, device=None):
    """That of the pod with this index."""
    results = [{"driver": "d", "pool": "p", "device": device}] if device else []
    status = {"allocation": {"devices": {"results": results}}}
    status["reservedFor"] = [{"uid": f"j-main-{index}"}]
    return thing("ResourceClaim", f"c-{index}", owner=("Pod", f"j-main-{index}"), status=status)


def claimant(index, node="n", **options):
    made = pod(index, node, **options)
    made["spec"]["resourceClaims"] = [{"name": "gpu"}]
    made["status"]["resourceClaimStatuses"] = [{"resourceClaimName": f"c-{index}"}]
    return made


END = [DONE, job("Completed"), weather("judge")]
PLACES = [offered(1), state(moves={"j-main-0": {}, "j-main-1": {}})]
A100 = {"productName": {"string": "NVIDIA A100"}}
GPUS = thing(
    "ResourceSlice",
    "s",
    spec={
        "driver": "d",
        "pool": {"name": "p"},
        "nodeName": "n",
        "devices": [{"name": name, "attributes": A100} for name in "ab"],
    },
)
BOTH_CHOSE = [GPUS, claimant(0, None), claimant(1, None, scheduler="second")]
BOTH_CHOSE += [claim(0, "a"), claim(1, "a"), claimant(0)]
SHARDS = [shard("volcano", ["n"], ["n"]), shard("second", ["m"], ["m"])]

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


ROW = "q", "ada", "faults", "A100", "gpuHours"


def test_the_true_bill_counts_a_claimed_gpu_from_the_pods_start_to_its_deletion():
    started = claimant(0)
    started["status"]["startTime"] = "1970-01-01T00:00:10Z"
    story = history(GPUS, group("g", notes=ADA), claim(0, "a"), 10, started, 90, gone(started))

    assert bills.true_bill(story, now=500)[ROW] == 90


@pytest.mark.parametrize(
    ("read", "refused_at", "lost"),
    [
        pytest.param(6, 100, 90, id="allocated and cleared in the gap"),
        pytest.param(7, 100, 0, id="allocated before it"),
        pytest.param(6, 50, 0, id="cleared after it"),
    ],
)
def test_a_claims_gpu_may_be_missing_only_if_no_trace_of_it_was_left(read, refused_at, lost):
    started = claimant(0)
    started["status"]["startTime"] = "1970-01-01T00:00:10Z"
    story = history(
        GPUS, group("g", notes=ADA), claim(0, "a"), started, 100, gone(started), claim(0)
    )

    assert bills.lost_with_claims(story, [(read, refused_at)])[ROW] == lost


@pytest.mark.parametrize(
    ("read", "refused_at", "lost"),
    [
        pytest.param(9, 100, 30, id="deleted in the gap"),
        pytest.param(9, 80, 0, id="deleted after it"),
        pytest.param(11, 200, 0, id="deleted before it"),
    ],
)
def test_only_the_gaps_part_of_a_pod_that_went_unseen_may_be_missing(read, refused_at, lost):
    started = claimant(0)
    started["status"]["startTime"] = "1970-01-01T00:00:10Z"
    before = GPUS, group("g", notes=ADA), claim(0, "a"), started
    story = history(*before, 70, job(), 30, gone(started), 10, job())

    assert bills.lost_with_pods(story, [(read, refused_at)])[ROW] == lost


@pytest.mark.parametrize(
    ("recorded", "untraceable", "wrong"),
    [
        pytest.param({ROW: 995}, {}, False, id="within 1%"),
        pytest.param({ROW: 980}, {}, True, id="too little"),
        pytest.param({ROW: 980}, {ROW: 20}, False, id="less by what cannot be traced"),
        pytest.param({ROW: 1020}, {ROW: 20}, True, id="too much"),
        pytest.param({("q", "bob", *ROW[2:]): 1000}, {}, True, id="the wrong user"),
    ],
)
def test_a_bill(recorded, untraceable, wrong):
    compared = bills.Comparison(Counter({ROW: 1000}), Counter(recorded), Counter(untraceable))

    assert bool(compared.violations) == wrong


def test_a_run_fails_for_each_thing_that_never_happened():
    seen = Counter(dict.fromkeys(EXPECTED, 1) | {"pods moved": 0})

    assert never_happened(seen, sharded=False) == ["not covered: there were no pods moved"]
    assert len(never_happened(seen, sharded=True)) == 3


def test_the_cpu_of_a_pod_whose_claim_left_no_trace_may_be_billed_under_no_model():
    true = Counter({(*ROW[:-1], "cpuHours"): 100})
    moved = bills.unlisted(true)

    assert bills.Comparison(true, moved, true, moved).violations == []
    assert bills.Comparison(true, moved + moved, true, moved).violations
