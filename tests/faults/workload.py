"""The mixed work that runs under the faults, and the part of its users.

As in real training, a task's pods get nowhere until all of them run. So a gang left in pieces
shows as a Job that never ends.
"""

import contextlib
import copy
import itertools
import time
import zlib
from collections import defaultdict

from pyroclast.api import names, policy
from pyroclast.api.core import NAMESPACES, PRIORITY_CLASSES
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from pyroclast.api.meta import Object, parse
from pyroclast.api.pod import PODS
from pyroclast.api.queue import QUEUES
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import AlreadyExistsError, KubeError
from sandbox.install import SERVICE_ACCOUNTS
from sandbox.nodes import keys
from tests.e2e.harness.builders import job, task, vgpu
from tests.faults import world as w
from tests.faults.arrays import ARRAY, RETRY, is_array
from tests.faults.checker import EXPECTED_END, EXPECTED_FAILURES
from tests.faults.hardware import CORDONED_GPUS, MAINTENANCE

NAMESPACE = "faults"
NODES = {
    "cpu": {"cpu": 8},
    "vgpu-a": {"cpu": 7, "cards": 3, "annotations": {CORDONED_GPUS: "GPU-vgpu-a-1"}},
    "closed": {"cpu": 8, "annotations": {MAINTENANCE: "2001-01-01T00:00Z/2999-01-01T00:00Z"}},
    "vgpu-b": {"cpu": 7, "cards": 2, "card_slots": 1, "card_type": "NVIDIA-H100"},
    "hami": {"cpu": 6, "cards": 2, "protocol": "hami"},
}
CARD_NODES = [name for name, options in NODES.items() if "cards" in options]
_QUEUES = {
    "lab": {"capability": {"cpu": 20}},
    "vision": {"parent": "lab", "capability": {"cpu": 14}},
    "speech": {"parent": "lab", "capability": {"cpu": 14}},
    "small": {"capability": {"cpu": 2}},
    "timed": {},
}
_USERS = ("ada", "bob")
_POLICIES = {
    "lab": {
        policy.GPU_QUOTA: "T4=2.5,H100=1",
        policy.PER_USER: "gpus=2,running=3",
        policy.ALLOWED_USERS: ",".join(_USERS),
    },
    "small": {policy.MIN_RUN_TIME: "3s"},
    "timed": {policy.MAX_RUN_TIME: "3s"},
}
_ROLE = "faults.pyroclast.io/role"


def _task(role, replicas, name="main", cpu=1, **options):
    return task(name, replicas, cpu=cpu, memory="1Gi", annotations={_ROLE: role}, **options)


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
    "squatter": {"tasks": [_task("squat", 2)], "queue": "small", "priorityClassName": "low"},
}
_USURPER = {"tasks": [_task("work", 2)], "queue": "small", "priorityClassName": "high"}
_BRIEF = job("", task(cpu=1, run_for="300ms"))["spec"]
_FLOW = [
    {"name": "fetch"},
    {"name": "fit", "dependsOn": {"targets": ["fetch"]}},
    {"name": "index", "dependsOn": {"targets": ["fetch"]}},
]
KINDS = [*_JOBS, "flow"]


def fixtures():
    """What must exist first, in order, as (resource, body)."""
    yield NAMESPACES, {"metadata": {"name": NAMESPACE}}
    yield SERVICE_ACCOUNTS, _named("default")
    for name, value in (("low", 1), ("high", 100)):
        yield PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value}
    for name, spec in _QUEUES.items():
        yield QUEUES, {"metadata": {"name": name, "annotations": _POLICIES.get(name)}, "spec": spec}
    for step in _FLOW:
        yield JOB_TEMPLATES, _named(step["name"], spec=_BRIEF)
    cron = {"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": _BRIEF}}
    yield CRON_JOBS, _named("tick", spec=cron | {"successfulJobsHistoryLimit": 0})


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


def _named(name, **fields):
    return {"metadata": {"namespace": NAMESPACE, "name": name}, **fields}


def _job(name, tasks, **spec):
    body = job(name, *tasks, **spec)
    body["metadata"]["namespace"] = NAMESPACE
    return JOBS, body


class Workload:
    """Acts on what the history shows. A write that fails is simply tried again later."""

    def __init__(self, client, world, random, at_once, hold):
        self._client = client
        self._users = [_as_user(client, name) for name in _USERS]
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
        name, queue = f"{kind}-{next(self._numbers)}", self._random.choice(["vision", "speech"])
        self.submitted += 1
        if kind == "flow":
            self._unseen[name] = JOB_FLOWS, _named(name, spec={"flows": _FLOW})
        else:
            self._unseen[name] = _job(name, **{"queue": queue} | _JOBS[kind])

    def tend(self):
        for name, (resource, body) in list(self._unseen.items()):
            if self._world.get(resource.kind, name):
                del self._unseen[name]
            else:
                user = self._users[zlib.crc32(name.encode()) % len(self._users)]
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
        if role == "fail" or (role == "fail-once" and first_attempt):
            self._try(w.uid(first), self._exit, first, 1)
        elif role == "evict-once" and first_attempt:
            self._try(w.uid(first), evict, self._client, first, "EvictionByEvictionAPI")
        else:
            pod = next(pod for pod in pods if w.phase(pod) == "Running")
            self._try(w.uid(pod), self._exit, pod, 0)

    def _usurped(self, squatter):
        """A squatter fills its queue until a Job that must preempt it has been and gone."""
        name = squatter.replace("squatter", "usurper")
        if found := self._world.get("Job", name):
            return w.phase(found) in w.ENDS
        self._unseen[name] = _job(name, **_USURPER)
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
