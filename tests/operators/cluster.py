"""One test's view of a sandbox whose real node must outlast the test."""

import json

import yaml

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.quantity import parse_quantity
from pyroclast.api.queue import QUEUES
from sandbox.nodes import keys
from sandbox.real import node
from sandbox.real.settings import NODE_NAME
from tests.e2e.examples.seen import EXAMPLES
from tests.e2e.harness import cleanup
from tests.e2e.harness.cluster import Cluster
from tests.node.steps import Installation

FRAMEWORK_PATIENCE = 900


def example(file, name):
    """The example's last object under another name."""
    *_, body = yaml.safe_load_all((EXAMPLES / file).read_text())
    body["metadata"]["name"] = name
    return json.loads(json.dumps(body))  # so that no part is shared through an anchor


class OperatorCluster(Cluster):
    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.kubectl("cordon", NODE_NAME)

    def use_real_node(self, archive):
        node.load(self.sandbox, archive)
        self.kubectl("uncordon", NODE_NAME)

    def apply_example(self, file):
        self.kubectl("apply", "-f", EXAMPLES / file)

    def apply(self, body):
        self.kubectl("apply", "-f", "-", stdin=json.dumps(body))

    def apply_when_served(self, body):
        """An operator can be ready before the API server gets through to its webhook."""
        self.eventually(lambda: self.apply(body), None)

    def set(self, what, path, value):
        patch = [{"op": "add", "path": path, "value": value}]
        self.kubectl("patch", what, "--type=json", "-p", json.dumps(patch))

    def members(self, group):
        return [pod for pod in self.pods() if pod.group_key == f"{self.namespace}/{group}"]

    def bound(self, group):
        return [pod for pod in self.members(group) if pod.spec.node_name]

    def await_running(self, group, count):
        """Wait until just so many of the group's pods run, and return their UIDs."""
        __tracebackhide__ = True

        def running():
            pods = self.members(group)
            uids = {pod.metadata.uid for pod in pods if pod.status.phase == "Running"}
            assert len(uids) == count
            return [uids]

        return self.eventually(running)[0]

    def await_refusal(self, group, *causes, bound=0):
        __tracebackhide__ = True

        def refused():
            found = self.get(POD_GROUPS, group)
            conditions = found.status.conditions if found else []
            return any(each.status == "True" and each.reason in causes for each in conditions)

        self.eventually(refused)
        assert len(self.bound(group)) == bound

    def await_cpu(self, queue, cpu):
        """Wait until the queue says that so much is allocated."""
        __tracebackhide__ = True
        self.eventually(
            lambda: parse_quantity(self.get(QUEUES, queue).status.allocated.get("cpu", 0)),
            parse_quantity(cpu),
        )

    def await_condition(self, what, condition):
        self.kubectl("wait", what, f"--for=condition={condition}", "--timeout=150s")

    def why(self, name):
        return self.pyroclast("why", "-n", self.namespace, name).stdout

    def eventually(self, read, *equals, timeout=150):
        __tracebackhide__ = True
        return super().eventually(read, *equals, timeout=timeout)

    def describe(self):
        return f"{super().describe()}\n{Installation(self.sandbox).describe()}"

    def clean_up(self):
        """The namespace goes as a user's would, so that the operators see their objects out."""
        self._undo.close()
        self.kubectl("delete", "namespace", self.namespace, "--timeout=300s")
        self.kubectl("delete", "nodes", "-l", keys.SIMULATED)
        self.eventually(lambda: cleanup.delete_queues_and_classes(self.client), [])
        if self.sandbox.scheduler_conf.read_text() != self._first_conf:
            self.use_scheduler_conf(self._first_conf)
