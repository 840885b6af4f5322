"""One test's view of the shared sandbox."""

import contextlib
import hashlib
import json
import os
import secrets
import subprocess
import sys

from pyroclast.api import names
from pyroclast.api.core import EVENTS, NAMESPACES, NODES, PRIORITY_CLASSES
from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.kube import calls
from pyroclast.kube.errors import AlreadyExistsError, KubeError
from sandbox import install, volcano
from sandbox.nodes import builder, keys
from tests.e2e.harness import cleanup, waiting
from tests.e2e.harness.history import History
from tests.e2e.harness.logs import Logs

_KINDS = {(each.api_version, each.kind): each for each in (PODS, *CUSTOM_RESOURCES)}


class Cluster:
    """Methods that take a pod or a node take its name or the object."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.client = sandbox.client
        self.logs = Logs(sandbox)
        self._were_running = sandbox.running()
        self._first_conf = sandbox.scheduler_conf.read_text()
        self._undo = contextlib.ExitStack()
        self._namespaces = []
        self.namespace = self.add_namespace()

    # Making things.

    def add_namespace(self, **metadata):
        name = f"test-{secrets.token_hex(4)}"
        self.client.create(NAMESPACES, {"metadata": {"name": name, **metadata}})
        return self.adopt_namespace(name)

    def adopt_namespace(self, name):
        """Make a new namespace ready for pods, and clean it up after the test."""
        self._namespaces.append(name)
        with contextlib.suppress(AlreadyExistsError):
            account = {"metadata": {"namespace": name, "name": "default"}}
            self.client.create(install.SERVICE_ACCOUNTS, account)
        return name

    def add_node(self, name="node-0", **options):
        """A simulated node, with the options of `sandbox.nodes.builder.node`."""
        return builder.add_node(self.client, builder.node(name, **options))

    def add_queue(self, name, *, annotations=None, **spec):
        metadata = {"name": name, "annotations": annotations or {}}
        queue = self.client.create(QUEUES, {"metadata": metadata, "spec": spec})
        if {"controllers", volcano.CONTROLLERS} & set(self.sandbox.running()):
            self.eventually(lambda: self.get(QUEUES, name).status.state)
            return self.get(QUEUES, name)
        return queue

    def add_priority_class(self, name, value, **fields):
        body = {"metadata": {"name": name}, "value": value, **fields}
        return self.client.create(PRIORITY_CLASSES, body)

    def create(self, body, resource=None, **query):
        """Create it in the test's namespace. Pods and our own kinds need no `resource`."""
        resource = resource or _KINDS[body["apiVersion"], body["kind"]]
        place = {"namespace": self.namespace} if resource.namespaced else {}
        return self.client.create(resource, {**body, "metadata": place | body["metadata"]}, **query)

    # Reading.

    def get(self, resource, name):
        return self.client.get(resource, self.namespace, name)

    def list(self, resource, **query):
        return self.client.list(resource, self.namespace, **query)

    def raw(self, resource, name):
        """The whole stored object, as plain data."""
        return json.loads(self.client.send(calls.get(resource, self.namespace, name)))

    def pods(self, job=None):
        return self.list(PODS, labelSelector=f"{names.JOB_NAME}={job}" if job else "")

    def phases(self, resource=PODS):
        """The phase of each pod, Job or PodGroup, by name."""
        return {
            each.metadata.name: each.status.phase if resource is PODS else each.phase
            for each in self.list(resource)
        }

    def group_of(self, job):
        """The PodGroup of the Job of that name, if it has one."""
        return self.get(POD_GROUPS, self.get(JOBS, _name(job)).group_name)

    def events(self, about=None):
        return self.list(EVENTS, fieldSelector=f"involvedObject.name={about}" if about else "")

    def devices(self, pod):
        """What each container was really given: `{container: [{card, memory, cores}]}`."""
        return json.loads(self.get(PODS, _name(pod)).metadata.annotations.get(keys.DEVICES, "{}"))

    def metrics(self, process):
        return self.sandbox.fetch(process, "/metrics") or ""

    def watch(self, resource):
        """Record every change from now on."""
        history = History(self.client, resource, self.namespace)
        self._undo.callback(history.close)
        return history

    def eventually(self, read, *equals, timeout=waiting.PATIENCE):
        """Poll `read` until its value is true, or equals the second argument; return the value."""
        __tracebackhide__ = True
        return waiting.eventually(read, *equals, timeout=timeout, context=self.describe)

    def await_phase(self, resource, name, phase):
        """Wait until a pod, Job or PodGroup exists and is in `phase`, and return it."""
        __tracebackhide__ = True
        self.eventually(lambda: self.phases(resource).get(_name(name)), phase)
        return self.get(resource, _name(name))

    # Acting.

    def kubectl(self, *arguments, stdin="", check=True):
        """Run the real kubectl in the test's namespace, and return the finished process."""
        done = self.sandbox.kubectl("-n", self.namespace, *map(str, arguments), stdin=stdin)
        assert not check or done.returncode == 0, done.stderr
        return done

    def pyroclast(self, *arguments, stdin=""):
        """Run the `pyroclast` command against the sandbox, and return the finished process."""
        return subprocess.run(
            [sys.executable, "-m", "cli", *map(str, arguments)],
            env=os.environ | {"KUBECONFIG": str(self.sandbox.kubeconfig)},
            input=stdin,
            capture_output=True,
            text=True,
        )

    def annotate(self, resource, name, annotations):
        """Set annotations; None removes one."""
        body = {"metadata": {"annotations": annotations}}
        return self.client.patch(resource, self.get(resource, _name(name)), body)

    def bind(self, pod, node, annotations=None):
        """Bind a pod as a scheduler would."""
        metadata = {"name": _name(pod), "annotations": annotations or {}}
        where = calls.path(PODS, self.namespace, _name(pod), "binding")
        body = {"metadata": metadata, "target": {"name": _name(node)}}
        self.client.send(calls.Call("POST", where, body))

    def finish(self, pod, exit_code=0):
        """Once the pod runs, make its containers exit. Its restartPolicy decides what follows."""
        uid = self.await_phase(PODS, pod, "Running").metadata.uid
        self.annotate(PODS, pod, {keys.EXIT_NOW: str(exit_code)})

        def obeyed():
            now = self.get(PODS, _name(pod))
            return (
                not now or now.metadata.uid != uid or keys.EXIT_NOW not in now.metadata.annotations
            )

        self.eventually(obeyed)

    def pause(self, node):
        self.annotate(NODES, node, {keys.PAUSED: "true"})

    def resume(self, node):
        self.annotate(NODES, node, {keys.PAUSED: None})

    def stop(self, name):
        """SIGKILL a process. It is started again after the test, if the test does not."""
        self.sandbox.stop(name)

    def restart(self, name):
        self.sandbox.restart(name)

    def use_flags(self, name, *flags):
        """Restart one of the three processes with more flags, for this test."""
        command = self.sandbox.process(name).record.command
        self.defer(self._run_as, name, command)
        self._run_as(name, [*command, *flags])

    def _run_as(self, name, command):
        self.stop(name)
        install.redefine(self.sandbox, name, command)
        self.restart(name)

    def use_scheduler_conf(self, text, *, wait=True, encoding="utf-8"):
        """Replace the scheduler's configuration for this test, and wait until it is in force."""
        draft = self.sandbox.scheduler_conf.with_suffix(".draft")
        draft.write_text(text, encoding)
        draft.replace(self.sandbox.scheduler_conf)
        digest = hashlib.sha256(text.encode()).hexdigest()
        in_force = f'pyroclast_scheduler_config_info{{sha256="{digest}"}} 1'
        if wait and self.sandbox.process("scheduler").running:
            self.eventually(lambda: in_force in self.metrics("scheduler"))

    def defer(self, undo, *arguments):
        """Call `undo` when the test ends, for a change that clean-up does not know about."""
        self._undo.callback(undo, *arguments)

    # The end of a test.

    def describe(self):
        shown = ("get", "nodes,queues,vcjob,podgroups,pods,events", "-o", "wide")
        lines = [self.kubectl(*shown, check=False).stdout]
        with contextlib.suppress(KubeError, ValueError):
            for group in self.list(POD_GROUPS):
                lines += [
                    f"{group.metadata.name}: {c.type}={c.status} {c.reason}: {c.message}"
                    for c in group.status.conditions
                ]
        return "\n".join(lines + self.logs.tails())

    def clean_up(self):
        stopped = [name for name in self._were_running if name not in self.sandbox.running()]
        for name in stopped:
            if name not in ("scheduler", "controllers"):
                self.restart(name)
        self._undo.close()
        for name in self._namespaces:
            cleanup.close_namespace(self.client, name)
        self.eventually(lambda: cleanup.sweep(self.client, self._namespaces), [])
        if self.sandbox.scheduler_conf.read_bytes() != self._first_conf.encode():
            self.use_scheduler_conf(self._first_conf)
        for name in stopped:
            if not self.sandbox.process(name).running:
                self.restart(name)


def _name(thing):
    return thing if isinstance(thing, str) else thing.metadata.name
