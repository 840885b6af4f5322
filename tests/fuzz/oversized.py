"""Reviews far past each limit, and right at it. Run as a program, so that its caps bind only it."""

import json
import math
import resource
import time

from admission.app import create_app
from admission.hooks import HOOKS
from admission.review import Context
from admission.settings import Settings
from pyroclast.api import limits
from tests.admission.reviews import Facts, queue
from tests.e2e.harness.builders import job, task

MEMORY = 2**30
CPU_SECONDS = 20
"""For one case. They need far less; a cost that grew with the square would need far more."""
_CHAIN = [queue(f"q{n}", parent=f"q{n - 1}" if n else "root") for n in range(2000)]


def _flow(steps):
    chain = [{"name": f"s{n}", "dependsOn": {"targets": [f"s{n - 1}"]}} for n in range(1, steps)]
    return {"metadata": {"name": "f"}, "spec": {"flows": [{"name": "s0"}, *chain]}}


def _patterns(*patterns):
    members = [{"type": "Node", "selector": {"regexMatch": {"pattern": p}}} for p in patterns]
    return {"metadata": {"name": "h"}, "spec": {"tier": 1, "members": members}}


def _nested(levels):
    value = {}
    for _ in range(levels):
        value = {"a": value}
    return job("j", task(unknown=value))


def _staged(count, replicas):
    after = ({"dependsOn": {"name": [f"t{m}" for m in range(n)]}} for n in range(count))
    return job("j", *(task(f"t{n}", replicas, fields=each) for n, each in enumerate(after)))


CASES = {
    "size": lambda: ("jobs", job("j", annotations={"a": "x" * limits.MAX_REQUEST_BYTES})),
    "nesting": lambda: ("jobs", _nested(500)),
    "tasks": lambda: ("jobs", job("j", *({"name": f"t{n}"} for n in range(150_000)))),
    "replicas": lambda: ("jobs", job("j", task(replicas=2 * 10**9), plugins={"svc": []})),
    "steps": lambda: ("jobflows", _flow(50_000)),
    "depth": lambda: ("queues", queue("leaf", parent=_CHAIN[-1]["metadata"]["name"])),
    "patterns": lambda: ("hypernodes", _patterns(*(f"n{n}" for n in range(5000)))),
    "pattern length": lambda: ("hypernodes", _patterns("a" * 10**6)),
    "pattern memory": lambda: ("hypernodes", _patterns(r"\pL{1000}" * 100)),
    "the most tasks": lambda: (
        "jobs",
        _staged(limits.MAX_TASKS, limits.MAX_REPLICAS // limits.MAX_TASKS),
    ),
    "the most steps": lambda: ("jobflows", _flow(limits.MAX_FLOW_STEPS)),
}


def _answer(client, plural, body):
    """What the user is told; empty if the object is admitted."""
    request = {"uid": "1", "namespace": "team", "operation": "CREATE", "object": body}
    for path in filter(HOOKS.__contains__, (f"/{plural}/mutate", f"/{plural}/validate")):
        reply = client.post(path, json={"request": request})
        if reply.status_code != 200:
            return reply.status
        if not reply.json["response"]["allowed"]:
            return reply.json["response"]["status"]["message"]
    return ""


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    client = create_app(Context(Settings(), Facts(_CHAIN), list)).test_client()
    for name, make in CASES.items():
        began = time.process_time()
        hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(began + CPU_SECONDS), hard))
        answer = _answer(client, *make())
        print(json.dumps([name, answer, round(time.process_time() - began, 2)]), flush=True)


if __name__ == "__main__":
    main()
