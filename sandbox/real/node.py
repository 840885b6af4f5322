"""Starting the real node: containerd, kubelet, kube-proxy, CoreDNS and kube-scheduler.

The API server must reach pods and Services, so it joins the node's network namespace, as does a
local webhook. A relay brings their ports out to loopback.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pyroclast.api.core import NODES
from sandbox import programs
from sandbox.errors import SandboxError
from sandbox.folder import Sandbox
from sandbox.real import cgroups, images, settings
from sandbox.real.init import COVERED
from sandbox.real.network import NODE_ADDRESS

_PACKAGES = "containerd runc containernetworking-plugins busybox-static iptables iproute2"
_NEEDED = ("containerd", "ctr", "runc", "busybox", "iptables", "ip", "unshare", "nsenter")
_CNI_FOLDERS = (Path("/usr/lib/cni"), Path("/usr/libexec/cni"), Path("/opt/cni/bin"))


def check(folder: Path, kubernetes: Path) -> None:
    """Fail before anything starts, if this machine cannot run a node."""
    if sys.platform != "linux" or os.geteuid() != 0:
        raise SandboxError("--real-node needs root on Linux")
    missing = [name for name in _NEEDED if not shutil.which(name)]
    if missing := missing + ([] if _cni_plugins() else ["the CNI plugins"]):
        raise SandboxError(
            f"--real-node needs {', '.join(missing)}. On Debian: apt-get install {_PACKAGES}"
        )
    for name in ("kubelet", "kube-proxy", "kube-scheduler"):
        if not shutil.which(kubernetes / name):
            raise SandboxError(f"{kubernetes} lacks {name}")
    for path in (folder, kubernetes, programs.tool("coredns")):
        if hidden := next((each for each in COVERED if path.is_relative_to(each)), None):
            raise SandboxError(f"--real-node has a {hidden} of its own, so it cannot use {path}")


def make_namespaces(sandbox: Sandbox, relayed: Sequence[int]) -> None:
    """Create the node's namespaces, and relay these ports from them to the host's loopback."""
    settings.write(sandbox.node, sandbox.kubeconfig, _cni_plugins()[0])
    cgroups.make(sandbox.node)
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    _run(sandbox, "namespaces", [*unshare, sys.executable, "-P", "-m", "sandbox.real.init"])
    sandbox.await_condition("namespaces", "get ready", (sandbox.node / "ready").exists)
    relay = [sys.executable, "-P", "-m", "sandbox.real.relay", f"{_handles(sandbox)}/net"]
    _run(sandbox, "relay", [*relay, *map(str, relayed)])


def move_inside(sandbox: Sandbox, name: str) -> None:
    """Have a defined process start in the node's network namespace from now on."""
    process = sandbox.process(name)
    process.define(in_network(sandbox, process.record.command), process.record.url)


def start(sandbox: Sandbox) -> None:
    node, kubeconfig = sandbox.node, f"--kubeconfig={sandbox.kubeconfig}"
    _run(sandbox, "containerd", _in_node(sandbox, ["containerd", "-c", node / "containerd.toml"]))
    version = _in_node(sandbox, ["ctr", "--connect-timeout=1s", "version"])
    sandbox.await_condition("containerd", "answer", lambda: not _call(version).returncode)
    images.add_busybox(node / "busybox")
    archive = node / "busybox.tar"
    images.write_archive(archive, images.BUSYBOX, node / "busybox", command=["sleep", "inf"])
    load(sandbox, archive)

    identity = [f"--hostname-override={settings.NODE_NAME}", f"--node-ip={NODE_ADDRESS}"]
    runtime = "--container-runtime-endpoint=unix:///run/containerd/containerd.sock"
    commands: dict[str, list[str | Path]] = {
        "kubelet": [kubeconfig, f"--config={node / 'kubelet.json'}", runtime, *identity],
        "kube-proxy": [f"--config={node / 'kube-proxy.json'}"],
        "kube-scheduler": [kubeconfig, "--leader-elect=false", "--secure-port=0"],
    }
    for name, flags in commands.items():
        _run(sandbox, name, _in_node(sandbox, [sandbox.bin / name, *flags]))
    dns: list[str | Path] = [programs.tool("coredns"), "-conf", node / "Corefile"]
    _run(sandbox, "coredns", _in_node(sandbox, dns))
    sandbox.await_condition("kubelet", "report a ready node", lambda: _is_ready(sandbox))
    # No node-lifecycle controller runs to lift the taint that a new node gets.
    sandbox.kubectl("taint", "node", settings.NODE_NAME, "node.kubernetes.io/not-ready-")
    for name in (*commands, "coredns"):
        sandbox.await_condition(name, "run", lambda: True)


def load(sandbox: Sandbox, archive: Path) -> None:
    """Give the node the images in an archive, such as `docker save` writes."""
    if not sandbox.process("containerd").running:
        raise SandboxError(f"no real node is up in {sandbox.folder}")
    command = _in_node(sandbox, ["ctr", "--namespace=k8s.io", "images", "import", "-"])
    with archive.open("rb") as content:
        done = subprocess.run(command, stdin=content, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SandboxError(f"could not load {archive}: {done.stderr.strip()}")


def in_network(sandbox: Sandbox, command: Sequence[str]) -> list[str]:
    """The command, run where it can reach pods and Services."""
    return ["nsenter", f"--net={_handles(sandbox)}/net", *command]


def _in_node(sandbox: Sandbox, command: Sequence[str | Path]) -> list[str]:
    handles = _handles(sandbox)
    others = [f"--mount={handles}/mnt", f"--pid={handles}/pid_for_children"]
    return in_network(sandbox, [*others, *map(str, command)])


def _handles(sandbox: Sandbox) -> str:
    return f"/proc/{sandbox.process('namespaces').record.pid}/ns"


def _run(sandbox: Sandbox, name: str, command: list[str]) -> None:
    sandbox.process(name).define(command)
    sandbox.process(name).start()


def _call(command: list[str]) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, capture_output=True, check=False)


def _cni_plugins() -> list[Path]:
    return [folder for folder in _CNI_FOLDERS if (folder / "bridge").exists()]


def _is_ready(sandbox: Sandbox) -> bool:
    node = sandbox.client.get(NODES, "", settings.NODE_NAME)
    conditions = node.status.conditions if node else []
    return any((each.type, each.status) == ("Ready", "True") for each in conditions)
