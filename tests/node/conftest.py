"""One real node, with the image built from the Dockerfile and the installer applied unchanged."""

from pathlib import Path

import pytest

from manifests import INSTALL_FILE
from sandbox import launch
from sandbox.real import node
from tests.node import image
from tests.node.steps import Installation


def traces():
    """What a node could leave on the machine."""
    cgroups = Path("/sys/fs/cgroup")
    return {
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "links": sorted(each.name for each in Path("/sys/class/net").iterdir()),
        "control groups": sorted([*cgroups.glob("k8s.io/*/"), *cgroups.glob("*/k8s.io/*/")]),
        "kernel": [
            Path("/proc/sys", name).read_text() for name in ("kernel/panic", "vm/overcommit_memory")
        ],
        "files": [Path(name).exists() for name in ("/var/lib/kubelet", "/var/log/pods")],
    }


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    before = traces()
    with launch.exit_on_termination():
        archive = image.build(tmp_path_factory.mktemp("image"))
        options = launch.Options(nodes=0, bare=True, real_node=True)
        sandbox = launch.up(tmp_path_factory.mktemp("node"), options)
        try:
            node.load(sandbox, archive)
            installation = Installation(sandbox)
            installation.kubectl("apply", "-f", INSTALL_FILE)
            installation.await_rollout()
            yield installation
        finally:
            sandbox.down()
    assert sandbox.running() == []
    assert traces() == before
