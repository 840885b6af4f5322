"""Process 1 of the real node's namespaces. When it dies, so does every container and mount.

It runs in the sandbox's `state` folder, and writes `node/ready` once the others may enter.
"""

import signal
import subprocess
from pathlib import Path

from sandbox.real import cgroups
from sandbox.real.network import BRIDGE, NODE_ADDRESS, POD_RANGE

COVERED = ("/run", "/var/lib", "/var/log")
"""Kubelet and containerd have fixed paths under these."""

# Kubelet sets these for the whole machine. Here it finds plain files in their place.
_TUNABLES = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _cover_the_machine(node: Path) -> None:
    _run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for folder in map(Path, COVERED[1:]):
        (node / folder.name).mkdir()
        _run("mount", "--bind", node / folder.name, folder)
    for tunable in (Path("/proc/sys", each) for each in _TUNABLES):
        stand_in = Path("/run", tunable.name)
        stand_in.write_text(tunable.read_text())
        _run("mount", "--bind", stand_in, tunable)
    for root in cgroups.roots(node):
        aside = Path("/run/cgroup")
        aside.mkdir(exist_ok=True)
        _run("mount", "--bind", root, aside)
        _run("umount", root.parent)
        _run("mount", "--move", aside, root.parent)
    _run("mount", "--make-rshared", "/")


def _make_network() -> None:
    prefix = POD_RANGE.partition("/")[2]
    _run("ip", "link", "set", "lo", "up")
    # A bridge with no address of its own would take a pod's, and lose it with that pod.
    _run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    _run("ip", "address", "add", f"{NODE_ADDRESS}/{prefix}", "dev", BRIDGE)
    _run("ip", "link", "set", BRIDGE, "up")
    _run("ip", "route", "add", "default", "dev", BRIDGE)


if __name__ == "__main__":
    _cover_the_machine(Path("node"))
    _make_network()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans for us
    Path("node/ready").touch()
    while True:
        signal.pause()
