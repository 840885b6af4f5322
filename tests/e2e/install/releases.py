"""Installing a version of Pyroclast over whichever one a sandbox runs, as its manual says."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from certs import secret
from manifests import FOLDER
from manifests.source import workloads
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from sandbox import control_plane, install
from sandbox.folder import COMPONENTS
from sandbox.ports import HOST

RELEASED_COMMIT = "85885886064a86cd80046d5f043dbb71086a7370"
_GRACE = 30


class Release(NamedTuple):
    root: Path
    installers: tuple[str, ...]
    init: tuple[str, ...]
    """What its `volcano-admission-init` runs."""

    @property
    def command(self):
        return ["env", f"PYTHONPATH={self.root}", sys.executable, "-P", "-m", "cli"]

    def objects(self):
        files = (self.root / "manifests" / each for each in self.installers)
        return [body for file in files for body in install.installed_objects(file)]


CHECKOUT = Release(FOLDER.parent, ("base.yaml", "install.yaml"), ("admission-init", "--once"))


def released(folder):
    """Unpack the released commit. Without it, the test is skipped."""
    git = ["git", "-C", CHECKOUT.root]
    if subprocess.run([*git, "cat-file", "-e", RELEASED_COMMIT], capture_output=True).returncode:
        pytest.skip(f"this checkout lacks commit {RELEASED_COMMIT}; run `git fetch --unshallow`")
    archive = subprocess.check_output([*git, "archive", RELEASED_COMMIT])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return Release(folder, ("install.yaml",), ("certs", "ensure", f"--host={HOST}"))


def apply(sandbox, release, ports, *, leave_out_label=None):
    """Apply the installer, and run its init step. Processes that are running go on meanwhile."""
    objects = release.objects()
    wanted = [each for each in objects if leave_out_label not in each["metadata"].get("labels", {})]
    install.apply_with_kubectl(sandbox, wanted, ports["admission"])
    kubeconfig = install.write_credentials(sandbox, "admission-init")
    command = [*release.command, *release.init, f"--kubeconfig={kubeconfig}"]
    subprocess.run(command, check=True)


def stop(sandbox):
    for name in reversed(COMPONENTS):
        sandbox.process(name).stop(_GRACE)


def start(sandbox, release, ports):
    """Each process gets its ServiceAccount, and the files that kubelet would mount."""
    control_plane.write_tls(sandbox, "admission", secret.ensure(sandbox.client).bundle)
    stored = sandbox.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, workloads.SCHEDULER_CONFIG_MAP)
    sandbox.scheduler_conf.write_text(stored.data[workloads.SCHEDULER_CONFIG_KEY])
    for name in COMPONENTS:
        account = f"--kubeconfig={install.write_credentials(sandbox, name)}"
        command = [
            *release.command,
            name,
            account,
            *install.local_flags(sandbox, name, ports[name]),
        ]
        scheme = "https" if name == "admission" else "http"
        sandbox.process(name).define(command, f"{scheme}://{HOST}:{ports[name]}")
        sandbox.process(name).start()
    for name in COMPONENTS:
        sandbox.await_ready(name)
