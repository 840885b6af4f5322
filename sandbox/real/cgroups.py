"""The real node's control groups, the only thing that outlives its namespaces.

With cgroup v1 the node has one group in each hierarchy, and takes that for the root. Kubelet then
gives each pod a group, and nothing that mounts the node's `/sys/fs/cgroup` sees the machine's.
With v2, pods have no groups, and containers' groups lie under the machine's `k8s.io`.
"""

import contextlib
import hashlib
import time
from pathlib import Path

from sandbox.errors import SandboxError

ROOT = Path("/sys/fs/cgroup")
_RUNTIME = "lib/containerd/io.containerd.grpc.v1.cri"
_PATIENCE = 60


def roots(node: Path) -> list[Path]:
    """The groups that the node in this folder takes for its roots. There are none with v2."""
    name = f"pyroclast-{hashlib.sha256(bytes(node.resolve())).hexdigest()[:12]}"
    return [each / name for each in ROOT.glob("*") if each.is_mount() and not each.is_symlink()]


def make(node: Path) -> None:
    for root in roots(node):
        root.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):  # a new cpuset is empty, and takes no process
            if (root / name).exists():
                (root / name).write_text((root.parent / name).read_text())


def of_node(node: Path) -> list[Path]:
    """The control groups of the node in this folder, children before their parents."""
    ids = [each.name for each in node.glob(f"{_RUNTIME}/*/*")]
    shared = [parent / each for parent in _parents() for each in ids if (parent / each).is_dir()]
    return shared + sorted((each for root in roots(node) for each in root.glob("**")), reverse=True)


def remove(node: Path) -> None:
    """The kernel refuses until a group is empty, so this also waits for the containers to die."""
    deadline = time.monotonic() + _PATIENCE
    while left := of_node(node):
        if time.monotonic() > deadline:
            raise SandboxError(f"could not remove the control group {left[0]}")
        for group in left:
            with contextlib.suppress(OSError):
                group.rmdir()
        time.sleep(0.05)
    for parent in _parents():
        with contextlib.suppress(OSError):  # another node may still use it
            parent.rmdir()


def _parents() -> list[Path]:
    return [*ROOT.glob("k8s.io"), *ROOT.glob("*/k8s.io")]
