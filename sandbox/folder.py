"""A sandbox as its folder describes it, and what can be done to one that is up."""

import functools
import ssl
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import urllib3

from pyroclast.api import names
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import KubeError
from pyroclast.kube.lease import LEASES
from sandbox import supervisor
from sandbox.errors import SandboxError
from sandbox.process import Process
from sandbox.real import cgroups

COMPONENTS = ("admission", "controllers", "scheduler")
VOLCANO = ("vc-webhook-manager", "vc-controller-manager", "vc-scheduler")
_REAL_NODE = ("containerd", "kubelet", "kube-proxy", "kube-scheduler", "coredns")
PROCESSES = (
    "etcd",
    "namespaces",
    "relay",
    "apiserver",
    "controller-manager",
    "nodes",
    *_REAL_NODE,
    *COMPONENTS,
    *VOLCANO,
)
SUPERVISED = ("apiserver", "controller-manager", "nodes", *COMPONENTS)
"""These are started again if they exit without having been stopped."""

_PATIENCE = 120


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        self.scheduler_conf = self.folder / "scheduler.conf"
        self.bin = self.folder / "bin"
        self.logs = self.folder / "logs"
        self.state = self.folder / "state"
        """Keys, etcd's data and the process records. Only the owner may enter."""
        self.node = self.state / "node"
        """The real node's settings, images and pod logs, if there is one."""
        self.marker = self.folder / ".pyroclast-sandbox"
        self.supervisor = Process(supervisor.NAME, self.state, self.logs)

    @functools.cached_property
    def client(self) -> BlockingClient:
        """A client with the cluster administrator's credentials."""
        return BlockingClient(Connection(self.kubeconfig, agent="sandbox"))

    def process(self, name: str) -> Process:
        if name not in PROCESSES:
            raise SandboxError(f"there is no process {name!r}; choose from {', '.join(PROCESSES)}")
        return Process(name, self.state, self.logs)

    def running(self) -> list[str]:
        return [name for name in PROCESSES if self.process(name).running]

    def account_kubeconfig(self, component: str) -> Path:
        """The credentials of a component's ServiceAccount."""
        return self.state / f"{component}.kubeconfig"

    @property
    def kubectl_command(self) -> list[str]:
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.state / 'kubectl'}"]
        return [str(self.bin / "kubectl"), *flags]

    def kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self.kubectl_command, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)

    def fetch(self, name: str, path: str) -> str | None:
        """What a process serves at `path`, or None unless it answers 200."""
        url = self.process(name).record.url
        trusted = self.state / f"{name}-ca.crt"
        tls = ssl.create_default_context(cafile=trusted) if url.startswith("https") else None
        try:
            with urllib3.PoolManager(ssl_context=tls) as pool:
                response = pool.request("GET", url + path, retries=False, timeout=10)
        except urllib3.exceptions.HTTPError:
            return None
        return response.data.decode() if response.status == 200 else None

    def supervise(self) -> None:
        program = [sys.executable, "-P", "-m", "sandbox.supervisor"]
        self.supervisor.define([*program, str(self.state), str(self.logs), *SUPERVISED])
        self.supervisor.start()

    def restarts(self) -> dict[str, int]:
        """How often each process has exited unasked and been started again."""
        processes = map(self.process, SUPERVISED)
        return {each.name: each.record.restarts for each in processes if each.defined}

    def stop(self, name: str, grace: float = 0) -> None:
        self._defined(name).stop(grace)

    def restart(self, name: str) -> None:
        """SIGKILL the process if it runs, start it again and wait until it is ready."""
        process = self._defined(name)
        if name != "etcd" and not self.process("etcd").running:
            raise SandboxError(f"the sandbox in {self.folder} is down")
        process.stop()
        if name in ("controllers", "scheduler"):
            self._clear_lease(name)
        process.start()
        self.await_ready(name)

    def down(self) -> None:
        """Stop every process. The logs stay."""
        self._must_exist()
        for name in reversed(PROCESSES):
            self.process(name).stop()
        self.supervisor.stop()  # last, or it could be killed halfway through starting one
        if self.node.exists():
            cgroups.remove(self.node)

    def await_ready(self, name: str) -> None:
        if self.process(name).record.url and name not in VOLCANO:  # those serve no /readyz
            self.await_condition(name, "become ready", lambda: self.fetch(name, "/readyz"))

    def await_condition(self, name: str, goal: str, reached: Callable[[], object]) -> None:
        """Wait for a process to achieve something. If it cannot, the error shows the log."""
        watched = [self.process("etcd"), self.process(name)]
        deadline = time.monotonic() + _PATIENCE
        while True:
            if dead := next((each for each in watched if not each.running), None):
                raise dead.failure("exited")
            if reached():
                return
            if time.monotonic() > deadline:
                raise watched[-1].failure(f"did not {goal} in {_PATIENCE} s")
            time.sleep(0.05)

    def _must_exist(self) -> None:
        if not self.marker.exists():
            raise SandboxError(f"there is no sandbox in {self.folder}")

    def _defined(self, name: str) -> Process:
        process = self.process(name)
        self._must_exist()
        if not process.defined:
            raise SandboxError(f"the sandbox in {self.folder} was started with no {name}")
        if name == "namespaces":
            raise SandboxError("the real node's namespaces last until the sandbox goes down")
        return process

    def _clear_lease(self, name: str) -> None:
        """Clear the Lease of a process that is dead, so that its successor need not wait for it to
        expire."""
        try:
            for lease in self.client.list(LEASES, names.SYSTEM_NAMESPACE):
                if ("controller" in lease.metadata.name) == (name == "controllers"):
                    self.client.patch(LEASES, lease, {"spec": {"holderIdentity": ""}})
        except KubeError as error:
            raise SandboxError(f"cannot restart {name} without the API server: {error}") from error
