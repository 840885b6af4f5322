"""Removes containers' control groups, the only thing that outlives their namespaces."""

import contextlib
import time
from pathlib import Path

from sandbox.errors import SandboxError

_ROOT = Path("/sys/fs/cgroup")
_RUNTIME = "lib/containerd/io.containerd.grpc.v1.cri"
_PATIENCE = 60


def of_node(node: Path) -> list[Path]:
    """The control groups of the containers that the node in this folder has made."""
    ids = [each.name for each in node.glob(f"{_RUNTIME}/*/*")]
    return [parent / each for parent in _parents() for each in ids if (parent / each).is_dir()]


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
    return [*_ROOT.glob("k8s.io"), *_ROOT.glob("*/k8s.io")]
