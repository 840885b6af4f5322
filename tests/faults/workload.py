"""The mixed work that runs under the faults, and the part of its users.

As in real training, a task's pods get nowhere until all of them run. So a gang left in pieces
shows as a Job that never ends.
"""

import contextlib
import copy
import itertools
import time
from collections import defaultdict

from pyroclast.api import names
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from pyroclast.api.meta import Object, parse
from pyroclast.api.pod import PODS
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import AlreadyExistsError, KubeError
from sandbox.nodes import keys
from tests.e2e.harness.builders import job, task, vgpu
from tests.faults import layout
from tests.faults import world as w
from tests.faults.arrays import ARRAY, RETRY, is_array
from tests.faults.checker import EXPECTED_END, EXPECTED_FAILURES
from tests.faults.layout import NAMESPACE, USERS, named
from tests.faults.scheduling import record

_ROLE = "faults.pyroclast.io/role"
_LODGER_PODS = 2
_PATIENCE_FOR_A_MOVE = 45
"""Seconds. A search that found no plan is made again after 30."""
_PATIENCE_WITHOUT_BUDGET = 8
"""Long enough for a scheduler that has forgotten its earlier moves to make one too many."""
_ON_CPU_NODES = {"nodeSelector": {"pool": "cpu"}}
_ON_NODES_FOR_MOVES = {
    "nodeSelector": {"pool": "moves"},
    "tolerations": [{"key": "moves", "operator": "Exists"}],
    "limits": vgpu(2000),
}
_LARGE = {
    "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["large"]}]
}
_PREFERS_LARGE = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": _LARGE}]
    }
}


def _task(role, replicas, name="main", cpu=1, **options):
    notes = {_ROLE: role} | ({names.MOVABLE: "true"} if role == "lodge" else {})
    return task(name, replicas, cpu=cpu, memory="1Gi", annotations=notes, **options)


def _claiming(template):
    claims = [{"name": template, "resourceClaimTemplateName": template}]
    return {"tasks": [_task("work", 2, cpu="500m", resourceClaims=claims)]}


def _failing(action, role, failures, end, replicas):
    return {
        "tasks": [_task(role, replicas)],
        "policies": [{"event": "PodFailed", "action": action}],
        "maxRetry": 3,
        "annotations": {EXPECTED_END: end, EXPECTED_FAILURES: str(failures)},
    }


_JOBS = {
    "gang": {"tasks": [_task("work", 4, cpu=3)], "plugins": {"svc": [], "ssh": []}},
    "vgpu": {"tasks": [_task("work", 4, limits=vgpu(7000, cores=40))]},
    "slices": {"tasks": [_task("work", 2, limits=vgpu(4000, cores=20))]},
    "hami": {"tasks": [_task("work", 3, limits={keys.HAMI_NUMBER: 1, "nvidia.com/gpumem": 7000})]},
    "restarted": _failing("RestartJob", "fail-once", 1, "Completed", 2) | {"plugins": {"svc": []}},
    "mended": _failing("RestartPod", "fail-once", 1, "Completed", 3),
    "doomed": _failing("RestartJob", "fail", 3, "Failed", 1),
    "drained": {
        "tasks": [_task("evict-once", 2, cpu=2)],
        "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
        "maxRetry": 100,
    },
    "led": {
        "tasks": [_task("work", 1), _task("serve", 2, "server")],
        "policies": [{"event": "TaskCompleted", "action": "CompleteJob"}],
    },
    "endless": {
        "tasks": [_task("serve", 1)],
        "queue": "timed",
        "annotations": {EXPECTED_END: "Failed"},
    },
    "array": {"tasks": [_task("work", 2)], "annotations": {ARRAY: "0-2%2"}},
    "retried": {
        **_failing("RestartJob", "fail", 1, "Failed", 1),
        "maxRetry": 1,
        "annotations": {ARRAY: "0-1%1", EXPECTED_END: "Failed", EXPECTED_FAILURES: "1"},
    },
    "staged": {
        "tasks": [
            _task("work", 1, fields={"dependsOn": {"name": ["server"]}}),
            _task("serve", 1, "server"),
        ],
        "policies": [{"event": "TaskCompleted", "action": "CompleteJob"}],
    },
    "claimed": _claiming("gpu"),
    "linked": _claiming("link") | {"queue": "default"},
    "squatter": {
        "tasks": [_task("squat", 2, **_ON_CPU_NODES)],
        "queue": "small",
        "priorityClassName": "low",
    },
    "lodger": {
        "tasks": [_task("lodge", _LODGER_PODS, affinity=_PREFERS_LARGE, **_ON_NODES_FOR_MOVES)],
        "queue": "moves",
        "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
        "maxRetry": 100,
    },
}
_TWINS = ("claimed", "linked")
"""Two users submit these at once, one to each shard. A quota, or the devices, suffice for one."""
_FIRST_SHARD_ONLY = ("vgpu", "hami", "lodger")
_USURPER = {"tasks": [_task("work", 2)], "queue": "small", "priorityClassName": "high"}
_OWNER = {"tasks": [_task("work", 1, cpu=4, **_ON_NODES_FOR_MOVES)], "queue": "moves"}
_BRIEF = job("", task(cpu=1, run_for="300ms"))["spec"]
_FLOW = [
    {"name": "fetch"},
    {"name": "fit", "dependsOn": {"targets": ["fetch"]}},
    {"name": "index", "dependsOn": {"targets": ["fetch"]}},
]
KINDS = [*_JOBS, "flow"]


def fixtures():
    """What must exist first, in order, as (resource, body)."""
    yield from layout.fixtures()
    for step in _FLOW:
        yield JOB_TEMPLATES, named(step["name"], spec=_BRIEF)
    cron = {"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": _BRIEF}}
    yield CRON_JOBS, named("tick", spec=cron | {"successfulJobsHistoryLimit": 0})


def create(client, resource, body):
    with contextlib.suppress(AlreadyExistsError):
        client.create(resource, body)


def evict(client, pod, reason, grace=30):
    """Only if the pod is as it was seen, so that a finished one is never taken."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason}
    body = {"status": {"conditions": [condition]}}
    marked = client.patch(
        PODS, parse(pod, Object), body, sub="status", kind="strategic-merge", unchanged=True
    )
    same = {"resourceVersion": marked.metadata.resource_version}
    client.delete(PODS, marked, gracePeriodSeconds=grace, preconditions=same)


def _as_user(client, name):
    connection = copy.copy(client.connection)
    connection.impersonate(name, ["system:masters"])
    return BlockingClient(connection, timeout=5)


def _number(name):
    return int(name.rpartition("-")[2])


def _job(name, tasks, **spec):
    body = job(name, *tasks, **spec)
    body["metadata"]["namespace"] = NAMESPACE
    return JOBS, body


class Workload:
    """Acts on what the history shows. A write that fails is simply tried again later."""

    def __init__(self, rig, world, random, at_once, hold):
        self._client = client = rig.client
        self._schedulers = rig.schedulers
        self._moves_per_hour = rig.configuration.moves_per_hour
        self._users = [_as_user(client, name) for name in USERS]
        self._world = world
        self._random = random
        self._at_once = at_once
        self._hold = hold
        self._numbers = itertools.count()
        self._next = []
        self._unseen = {}
        self._whole_since = {}
        self._acted = {}
        self.submitted = 0

    @property
    def idle(self):
        """Whether the history shows all that was submitted."""
        return not self._unseen

    def submit(self):
        """Add one piece of work, if there is room."""
        jobs = [j for j in self._world.all("Job") if w.phase(j) not in w.ENDS and not w.owner(j)]
        if len(jobs) + len(self._unseen) >= self._at_once:
            return
        self._next = self._next or self._random.sample(KINDS, len(KINDS))
        kind = self._next.pop()
        self.submitted += 1
        if kind == "flow":
            name = f"flow-{next(self._numbers)}"
            self._unseen[name] = JOB_FLOWS, named(name, spec={"flows": _FLOW})
        elif kind in _TWINS:
            self._add_job(kind, self._schedulers[0])
            self._add_job(kind, self._schedulers[-1])
        elif kind not in _FIRST_SHARD_ONLY:
            self._add_job(kind, self._random.choice(self._schedulers))
        elif kind != "lodger" or not any(w.name(j).startswith(("lodger", "owner")) for j in jobs):
            self._add_job(kind, self._schedulers[0])

    def _add_job(self, kind, scheduler):
        name, queue = f"{kind}-{next(self._numbers)}", self._random.choice(["vision", "speech"])
        self._unseen[name] = _job(
            name, **{"queue": queue, "schedulerName": scheduler} | _JOBS[kind]
        )

    def tend(self):
        for name, (resource, body) in list(self._unseen.items()):
            if self._world.get(resource.kind, name):
                del self._unseen[name]
            else:
                user = self._users[_number(name) % len(self._users)]
                self._try(name, create, user, resource, body)
        for array in filter(is_array, self._world.all("Job")):
            if array.get("status", {}).get("failed") and not w.note(array, RETRY):
                body = {"metadata": {"annotations": {RETRY: "1"}}}
                self._try(w.uid(array), self._client.patch, JOBS, parse(array, Object), body)
        tasks = defaultdict(list)
        for pod in self._world.all("Pod"):
            if w.note(pod, _ROLE, "serve") != "serve" and not w.leaving(pod):
                tasks[w.note(pod, names.JOB_NAME)].append(pod)
        now, before, self._whole_since = time.monotonic(), self._whole_since, {}
        for name, pods in tasks.items():
            if self._whole(name, pods):
                self._whole_since[name] = before.get(name, now)
                if now - self._whole_since[name] >= self._hold:
                    self._play(name, sorted(pods, key=w.name))

    def sweep(self):
        """Delete what has ended, so that each round starts as light as the first."""
        for resource in (JOB_FLOWS, JOBS):
            for each in self._world.all(resource.kind):
                if w.phase(each) in (*w.ENDS, "Succeed") and not w.owner(each):
                    self._client.delete(resource, parse(each, Object))
        self._acted.clear()

    def _whole(self, name, pods):
        found = self._world.get("Job", name)
        phases = [w.phase(pod) for pod in pods if w.phase(pod) in ("Running", "Succeeded")]
        return (
            found and "Running" in phases and len(phases) == found["spec"]["tasks"][0]["replicas"]
        )

    def _play(self, name, pods):
        """One pod at a time, so that finished pods stand beside running ones."""
        first, role = pods[0], w.note(pods[0], _ROLE)
        first_attempt = w.note(first, names.JOB_RETRY_COUNT) == "0"
        if role == "squat" and not self._usurped(name):
            return
        if role == "lodge" and not self._made_way(name):
            return
        if role == "fail" or (role == "fail-once" and first_attempt):
            self._try(w.uid(first), self._exit, first, 1)
        elif role == "evict-once" and first_attempt:
            self._try(w.uid(first), evict, self._client, first, "EvictionByEvictionAPI")
        else:
            pod = next(pod for pod in pods if w.phase(pod) == "Running")
            self._try(w.uid(pod), self._exit, pod, 0)

    def _usurped(self, squatter):
        """A squatter fills its queue until a Job that must preempt it has been and gone."""
        return self._has_come_and_gone(squatter, "usurper", _USURPER)

    def _made_way(self, lodger):
        """A lodger stays until a Job that needs its whole node has been and gone.

        That takes a move. So it gives up when the budget is spent, or if faults spoil the plans.
        """
        state = self._world.get("ConfigMap", f"{layout.FIRST}-scheduler-state")
        spent = len(record(state, "past-moves")) + _LODGER_PODS > self._moves_per_hour
        waited = time.monotonic() - self._whole_since[lodger]
        gone = self._has_come_and_gone(lodger, "owner", _OWNER)
        return gone or waited > (_PATIENCE_WITHOUT_BUDGET if spent else _PATIENCE_FOR_A_MOVE)

    def _has_come_and_gone(self, host, kind, spec):
        name = f"{kind}-{_number(host)}"
        if found := self._world.get("Job", name):
            return w.phase(found) in w.ENDS
        scheduler = self._world.get("Job", host)["spec"]["schedulerName"]
        self._unseen[name] = _job(name, schedulerName=scheduler, **spec)
        return False

    def _exit(self, pod, code):
        body = {"metadata": {"annotations": {keys.EXIT_NOW: str(code)}}}
        self._client.patch(PODS, parse(pod, Object), body, unchanged=True)

    def _try(self, subject, action, *arguments):
        """At most once a second for one subject, as the history trails a little."""
        if time.monotonic() > self._acted.get(subject, 0):
            self._acted[subject] = time.monotonic() + 1
            with contextlib.suppress(KubeError):
                action(*arguments)
