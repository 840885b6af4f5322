"""A sandbox whose three processes reach the API server only through the proxy."""

import contextlib
import os
import re
from collections import Counter
from pathlib import Path

import yaml

from pyroclast.api import names
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ConflictError
from pyroclast.kube.lease import LEASES
from sandbox import launch
from sandbox.folder import COMPONENTS
from sandbox.process import Process
from tests.faults.configuration import Configuration
from tests.faults.history import Recorder
from tests.faults.layout import FIRST, SECOND
from tests.faults.proxy import Line, Proxy

LEASE_NAMES = {"controllers": "vc-controller-manager", "scheduler": FIRST, SECOND: SECOND}
ELECTED = ("controllers", "scheduler")
_ROOT = Path(__file__).parents[2]
_TROUBLE = re.compile(r'"traceback":|^Traceback \(most recent')
_INJECTED = re.compile(r'InjectedError: \w+"}$')
_ENGINE_FAILED = "the engine failed"


def lease_flags(seconds):
    return [
        f"--leader-elect-lease-duration={seconds}s",
        f"--leader-elect-renew-deadline={seconds - 1}s",
        "--leader-elect-retry-period=500ms",
    ]


def expire_lease(client, component, dead):
    """Spare the standby most of the wait for a leader that is known to be dead."""
    while True:
        lease = client.get(LEASES, names.SYSTEM_NAMESPACE, LEASE_NAMES[component])
        with contextlib.suppress(ConflictError):  # its last renewal was on the way
            if lease and f'"{lease.spec.holder_identity}"' in dead.log.read_text():
                client.patch(LEASES, lease, {"spec": {"leaseDurationSeconds": 1}}, unchanged=True)
            return


def _is_survived_injection(line):
    """Whether a line of a log reports the plugin's exception, and that did not end the engine."""
    return bool(_INJECTED.search(line)) and _ENGINE_FAILED not in line


class Replica(Process):
    """A further copy of one of the sandbox's processes, behind a port of the proxy."""

    def __init__(self, sandbox, component, name, master, flags=(), environment=()):
        super().__init__(name, sandbox.state, sandbox.logs)
        command = sandbox.process(component).record.command
        probes = ["--healthz-address="] if component in ELECTED else []
        self.define(["env", *environment, *command, f"--master={master}", *probes, *flags])

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            if self.running:
                os.kill(self.record.pid, number)


class Rig(contextlib.ExitStack):
    """Leaving it ends every process."""

    def __init__(self, folder, lease=0, *, sharded=True, moves_per_hour=30):
        """With a `lease` of some seconds, the controllers and the scheduler have a standby each."""
        super().__init__()
        self.lease = lease
        self.history_file = folder / "history.jsonl"
        self.schedulers = [FIRST, SECOND] if sharded else [FIRST]
        self.elected = (*ELECTED, *self.schedulers[1:])
        """The components that elect a leader. The second shard's scheduler is one of them."""
        self.lines = {component: Line() for component in ("admission", *self.elected)}
        self.replicas = {}
        self.cached = True
        """Whether the API server has a watch cache, which hides compaction from its clients."""
        with contextlib.ExitStack() as failed:
            failed.push(self)
            self._start(folder, moves_per_hour)
            failed.pop_all()

    def _start(self, folder, moves_per_hour):
        self.enter_context(launch.exit_on_termination())
        self.sandbox = sandbox = launch.up(folder, launch.Options(nodes=0, without=ELECTED))
        self.callback(sandbox.down)
        self.client = BlockingClient(sandbox.client.connection, timeout=5)
        self.proxy = Proxy(sandbox.client.connection)
        self.callback(self.proxy.close)
        for stopped in ("admission", "nodes", "controller-manager"):
            sandbox.stop(stopped)
        self.restart_api_server()
        self.recorder = Recorder(sandbox, self.history_file)
        self.callback(self.recorder.close)
        sandbox.await_ready("apiserver")
        self.configuration = Configuration(sandbox, sandbox.client, moves_per_hour)
        self.configuration.offer(self.configuration.next_version())
        for component in self.lines:
            for number in range(2 if self.lease and component in self.elected else 1):
                self._add_replica(component, f"{component}-{number}")
        self.revive()

    def _add_replica(self, component, name):
        program, flags = "scheduler" if component == SECOND else component, []
        if component in self.elected:
            flags += lease_flags(self.lease) if self.lease else ["--no-leader-elect"]
        if SECOND in self.schedulers and program == "scheduler":
            own = SECOND if component == SECOND else FIRST
            flags += [f"--scheduler-name={own}", "--scheduler-sharding-mode=hard"]
        else:
            flags += [f"--scheduler-name={each}" for each in self.schedulers]
        path = os.pathsep.join(map(str, (_ROOT, self.configuration.packages)))
        master = self.proxy.listen(self.lines[component], name)
        replica = Replica(self.sandbox, program, name, master, flags, [f"PYTHONPATH={path}"])
        self.replicas[name] = replica
        self.callback(replica.stop)

    def revive(self):
        """Start whatever has ended, as kubelet would."""
        others = map(self.sandbox.process, ("nodes", "controller-manager", "apiserver"))
        for process in (*self.replicas.values(), *others):
            if not process.running:
                process.start()

    def working(self, component):
        """The replica that does the component's work, or last did."""
        return self.replicas[self.lines[component].leader or f"{component}-0"]

    def has_written(self, component, since):
        """Whether it has, after the first `since` writes that the proxy saw."""
        return any(replica.startswith(component) for replica, _ in self.proxy.writes[since:])

    def restart_api_server(self):
        """Each restart turns the watch cache on or off."""
        self.cached = not self.cached
        server = self.sandbox.process("apiserver")
        server.stop()
        ours = ["--storage-media-type=application/json", f"--watch-cache={self.cached}"]
        kept = [f for f in server.record.command if not f.startswith(("--storage-m", "--watch-c"))]
        server.define([*kept, *ours], server.record.url)
        server.start()

    def restart_etcd(self):
        """It is warned first: killed outright, this etcd can lose a write that it confirmed."""
        etcd = self.sandbox.process("etcd")
        etcd.stop(grace=0.5)
        etcd.start()
        self.recorder.reconnect()

    def logged(self):
        """How often the schedulers met what only their logs show."""
        seen = Counter()
        for replica in self.replicas.values():
            for line in replica.log.read_text(errors="replace").splitlines():
                seen["plugin exceptions"] += _is_survived_injection(line)
                seen["configurations refused"] += '"ConfigurationRefused"' in line
        return seen

    def log_faults(self):
        """Tracebacks, and keys or tokens where they must not be."""
        configs = (self.sandbox.account_kubeconfig(each).read_text() for each in COMPONENTS)
        secrets = [yaml.safe_load(text)["users"][0]["user"]["token"] for text in configs]
        secrets += ["PRIVATE KEY", "LS0tLS1CRUdJTi"]  # the start of any PEM text, in base64
        for file in (self.history_file, *(replica.log for replica in self.replicas.values())):
            for line in file.read_text(errors="replace").splitlines():
                if any(secret in line for secret in secrets):
                    yield f"leak: {file.name} holds a key or a token"
                elif _TROUBLE.search(line) and not _is_survived_injection(line):
                    yield f"traceback: {file.name}: {line}"
