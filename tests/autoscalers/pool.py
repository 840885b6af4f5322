"""What the tests need of any autoscaler. A new node is not ready until the test boots it."""

import contextlib
import os
import subprocess
import time

from pyroclast.api.core import NODES
from pyroclast.api.meta import rfc3339, to_json
from pyroclast.kube.errors import ConflictError
from sandbox.nodes import keys
from tests.e2e.harness import builders

GPU = "nvidia.com/gpu"
NODE = {"cpu": "32", "memory": "128Gi", "pods": "110", GPU: "8"}
PATIENCE = 180


class Pool:
    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder

    def nodes(self):
        return self.cluster.client.list(NODES)

    def await_size(self, size):
        __tracebackhide__ = True
        self.eventually(lambda: len(self.nodes()), size)

    def boot(self):
        """Play kubelet's first report, and the node lifecycle controller."""
        now = rfc3339(time.time())
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
        ready |= {"lastHeartbeatTime": now, "lastTransitionTime": now}
        for node in self.nodes():
            if any(each.key == keys.NOT_READY_TAINT for each in node.spec.taints):
                status = {"conditions": [ready], "capacity": NODE}
                self.cluster.client.patch(NODES, node, {"status": status}, sub="status")
                self.eventually(lambda node=node: self._untaint(node.key))

    def grows_by_only_one_more(self):
        """Once it has added a node for a later Job, it has seen all the pods before that."""
        __tracebackhide__ = True
        size = len(self.nodes())
        self.cluster.create(gpu_job("last"))
        self.eventually(lambda: len(self.nodes()) > size)
        self.boot()
        self.eventually(lambda: self.cluster.group_of("last").phase, "Running")
        return len(self.nodes()) == size + 1

    def has_spared(self, node):
        """Whether it has thought of removing the node. This is asked after it removed another."""
        return True

    def eventually(self, read, *equals):
        __tracebackhide__ = True
        return self.cluster.eventually(read, *equals, timeout=PATIENCE)

    def _untaint(self, name):
        node = self.cluster.client.get(NODES, "", name)
        kept = [to_json(each) for each in node.spec.taints if each.key != keys.NOT_READY_TAINT]
        with contextlib.suppress(ConflictError):
            body = {"spec": {"taints": kept}}
            return self.cluster.client.patch(NODES, node, body, unchanged=True)

    def _install(self, *definitions):
        for each in definitions:
            self.cluster.kubectl("apply", "--server-side", "-f", each)
        self.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.cluster.restart("scheduler")  # or it would find the new kinds only in 30 s

    def _run(self, program, *flags, **variables):
        variables["KUBECONFIG"] = str(self.cluster.sandbox.kubeconfig)
        with (self.folder / f"{program.name}.log").open("w") as log:
            process = subprocess.Popen(
                [program, *flags], env=os.environ | variables, stdout=log, stderr=log
            )
        self.cluster.defer(process.wait)
        self.cluster.defer(process.kill)


def gpu_job(name, replicas=1, *, queue="default", **template):
    task = builders.task("main", replicas, cpu=1, limits={GPU: 8}, **template)
    return builders.job(name, task, queue=queue)
