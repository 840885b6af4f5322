"""Objects, and histories of writes to them, for the tests of the soak's own checks."""

import copy
import json

from sandbox.nodes import builder, keys
from tests.faults.arrays import ARRAY
from tests.faults.checker import EXPECTED_END, EXPECTED_FAILURES, PARTLY_BOUND, WEATHER
from tests.faults.hardware import CORDONED_GPUS, MAINTENANCE
from tests.faults.scheduling import CONFIG_KEY, CONFIG_MAP, PLUGIN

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
