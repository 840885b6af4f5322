"""What the tests of a real node share."""

import json

from pyroclast.api.names import SYSTEM_NAMESPACE
from tests.e2e.harness.waiting import eventually

DEPLOYMENTS = ("volcano-admission", "volcano-controllers", "volcano-scheduler")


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

    def eventually(self, read, *equals):
        __tracebackhide__ = True
        return eventually(read, *equals, timeout=150, context=self.describe)

    def await_rollout(self):
        """Until each Deployment is whole, and the API server gets through to the webhook."""
        for name in DEPLOYMENTS:
            self.eventually(
                lambda name=name: self.system(
                    "rollout", "status", f"deployment/{name}", "--timeout=30s"
                )
            )
        self.eventually(lambda: self.kubectl("get", "queue", "default"))

    def describe(self):
        pods = self.sandbox.kubectl("get", "pods,events", "-A", "-o", "wide").stdout
        logs = sorted(self.sandbox.node.glob("log/pods/*/*/*.log"))
        tails = [f"{log.parents[1].name}: {log.read_text()[-800:]}" for log in logs]
        return "\n".join([pods, *tails, self.sandbox.process("kubelet").log_tail(8)])
