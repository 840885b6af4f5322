"""What the tests of a real node share."""

import contextlib
import json
from pathlib import Path

from pyroclast.api.names import SYSTEM_NAMESPACE
from sandbox import launch
from sandbox.real import cgroups
from tests.e2e.harness.waiting import eventually

DEPLOYMENTS = [f"volcano-{n}" for n in ("admission-init", "admission", "controllers", "scheduler")]
_STATE = "--output=jsonpath={.status.state}"


@contextlib.contextmanager
def real_node(folder, options):
    """A sandbox for the length of the block. It must then leave no trace on the machine."""
    before = _traces()
    with launch.exit_on_termination():
        sandbox = launch.up(folder, options)
        try:
            yield Installation(sandbox)
        finally:
            sandbox.down()
    assert sandbox.running() == []
    assert _traces() == before
    assert _control_groups(sandbox) == []


def _traces():
    tunables = ("kernel/panic", "vm/overcommit_memory")
    return {
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "links": sorted(each.name for each in Path("/sys/class/net").iterdir()),
        "kernel": [Path("/proc/sys", name).read_text() for name in tunables],
        "files": [Path(name).exists() for name in ("/var/lib/kubelet", "/var/log/pods")],
    }


def _control_groups(sandbox):
    """Those of the containers that this node's log names. Other nodes have theirs alongside."""
    log, root = sandbox.process("containerd").log.read_text(), Path("/sys/fs/cgroup")
    groups = [*root.glob("k8s.io/*/"), *root.glob("*/k8s.io/*/")]
    own = [each for each in cgroups.roots(sandbox.node) if each.exists()]
    return own + [group for group in groups if group.name in log]


class Installation:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.client = sandbox.client

    def kubectl(self, *arguments, stdin=""):
        done = self.sandbox.kubectl(*map(str, arguments), stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def system(self, *arguments):
        return self.kubectl("-n", SYSTEM_NAMESPACE, *arguments)

    def status(self, *what):
        return json.loads(self.system("get", *what, "-o", "json"))["status"]

    def eventually(self, read, *equals, timeout=150):
        __tracebackhide__ = True
        return eventually(read, *equals, timeout=timeout, context=self.describe)

    def await_rollout(self):
        """Until each Deployment is whole, and the API server gets through to the webhook."""
        for name in DEPLOYMENTS:
            self.eventually(
                lambda name=name: self.system(
                    "rollout", "status", f"deployment/{name}", "--timeout=30s"
                )
            )
        self.eventually(lambda: self.kubectl("get", "queue/default", _STATE), "Open")

    def describe(self):
        pods = self.sandbox.kubectl("get", "pods,events", "-A", "-o", "wide").stdout
        logs = sorted(self.sandbox.node.glob("log/pods/*/*/*.log"))
        tails = [f"{log.parents[1].name}: {log.read_text()[-800:]}" for log in logs]
        return "\n".join([pods, *tails, self.sandbox.process("kubelet").log_tail(8)])
