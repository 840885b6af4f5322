"""Asking the real kube-scheduler on which nodes each waiting pod could go.

It is given an extender, which it calls with the nodes that pass all of its own filters. The
extender notes them and refuses every one. So nothing is ever bound, and one question never changes
the answer to another.
"""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pyroclast.api.core import NAMESPACES, NODES
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.storage import VOLUME_CLAIMS
from sandbox import launch
from sandbox.install import SERVICE_ACCOUNTS
from sandbox.nodes import builder
from sandbox.ports import HOST
from tests.e2e.harness import waiting
from tests.e2e.placement.cases import SCHEDULER

_RUNTIME_CLASSES = Resource(
    "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", Object, namespaced=False
)


@contextlib.contextmanager
def at_rest(folder, **features):
    """A control plane on which nothing acts, so that both judge the very same state."""
    with launch.exit_on_termination():
        sandbox = launch.up(folder, launch.Options(nodes=0, bare=True, **features))
        try:
            sandbox.stop("controller-manager")
            yield sandbox
        finally:
            sandbox.down()


def store(client, clusters):
    overhead = {"podFixed": {"cpu": "750m", "memory": "1Gi"}}
    heavy = {"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": overhead}
    client.create(_RUNTIME_CLASSES, heavy)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: [_create(client, entry) for entry in each.entries], clusters))


def _create(client, entry):
    resource, body = entry.resource, entry.body
    made = builder.add_node(client, body) if resource is NODES else client.create(resource, body)
    if resource is NAMESPACES:
        client.create(SERVICE_ACCOUNTS, {"metadata": {"namespace": made.key, "name": "default"}})
    for claim in entry.owned_claims:
        owned = claim["metadata"] | {"ownerReferences": [PODS.owner_reference(made)]}
        client.create(VOLUME_CLAIMS, claim | {"metadata": owned})
    if entry.status:
        client.patch(resource, made, {"status": entry.status}, sub="status")
    if entry.deleted:  # with no kubelet and no controllers, it stays terminating
        client.delete(resource, made)


class _Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pod = asked["Pod"]["metadata"]
        self.server.passed[f"{pod['namespace']}/{pod['name']}"] = set(asked["NodeNames"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"NodeNames": []}')

    def log_message(self, *_):
        pass


def verdicts(sandbox, gates=""):
    """By pod key, the nodes that kube-scheduler would allow, and what it said of the others."""
    probes = f"spec.schedulerName={SCHEDULER}"

    def unanswered():
        pods = sandbox.client.list(PODS, fieldSelector=probes)
        if not process.running:
            raise RuntimeError(f"kube-scheduler has ended:\n{process.log_tail()}")
        return sum(pod.condition("PodScheduled") is None for pod in pods)

    with _extender() as server, _kube_scheduler(sandbox, server.server_port, gates) as process:
        waiting.eventually(unanswered, 0, timeout=240, context=process.log_tail)
    return {
        pod.key: (server.passed.get(pod.key, set()), pod.condition("PodScheduled").message)
        for pod in sandbox.client.list(PODS, fieldSelector=probes)
    }


@contextlib.contextmanager
def _extender():
    with ThreadingHTTPServer((HOST, 0), _Extender) as server:
        server.passed = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def _kube_scheduler(sandbox, port, gates):
    extender = {"filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
    no_preemption = {"postFilter": {"disabled": [{"name": "*"}]}}
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(sandbox.kubeconfig), "qps": 2000, "burst": 2000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "podInitialBackoffSeconds": 600,
        "podMaxBackoffSeconds": 600,
        "profiles": [{"schedulerName": SCHEDULER, "plugins": no_preemption}],
        "extenders": [{"urlPrefix": f"http://{HOST}:{port}", **extender}],
    }
    path = sandbox.state / "kube-scheduler.json"
    path.write_text(json.dumps(configuration))
    process = sandbox.process("kube-scheduler")
    flags = [f"--config={path}", "--secure-port=0", f"--feature-gates={gates}"]
    process.define([str(sandbox.bin / "kube-scheduler"), *flags])
    process.start()
    try:
        yield process
    finally:
        process.stop()
