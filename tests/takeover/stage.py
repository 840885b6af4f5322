"""Switching a sandbox between Volcano and Pyroclast, as in docs/getting-started/migration.md.

Local processes stand in for the pods that those commands delete and create.
"""

import contextlib
import json
import re
import shutil

import yaml

from manifests import AGENT_SCHEDULER_FILE, BASE_FILE, FOLDER, INSTALL_FILE
from sandbox import install, ports, volcano
from sandbox.folder import COMPONENTS
from tests.e2e.install.manual import documented
from tests.manifests.tools import by_name, pod_of


class Stage:
    def __init__(self, sandbox, folder, checkout):
        self.sandbox = sandbox
        self.folder = folder
        self._checkout = checkout
        (checkout / "manifests").mkdir()
        (checkout / "manifests" / BASE_FILE.name).symlink_to(BASE_FILE)

    def start_volcano(self, **options):
        volcano.start(self.sandbox, self.folder, volcano.Options(vgpu=True, **options))

    def follow(self, heading):
        documented(self.sandbox, heading, "getting-started/migration.md", self._checkout)

    def take_over(self):
        """The scheduler goes on with the configuration that Volcano had."""
        with self._new_installer(self._checkout / "manifests"):
            self.follow("Take over")

    def take_over_with_every_feature(self):
        """Each process gets the flags that the manual's kustomization gives its Deployment."""
        folder = self._checkout.with_name("kustomization")
        folder.mkdir()
        folder.with_name("pyroclast").symlink_to(self._checkout)
        shutil.copy(AGENT_SCHEDULER_FILE, folder)
        manual = (FOLDER.parent / "docs" / "administrators/shards.md").read_text()
        text = re.search(r"## Set the flags.*?```yaml\n(.*?)```", manual, re.DOTALL)[1]
        (folder / "kustomization.yaml").write_text(text)
        with self._new_installer(folder):
            heading = "With shards, gates or the agent scheduler"
            documented(self.sandbox, heading, "getting-started/migration.md", folder)

    def added_flags(self, name):
        """Those of a Deployment in the cluster that the installer's lacks."""
        name = f"volcano-{name}"
        installed = by_name(INSTALL_FILE.read_text()) | by_name(AGENT_SCHEDULER_FILE.read_text())
        usual = pod_of(installed[f"Deployment/{name}"])["containers"][0]["args"]
        got = self.sandbox.kubectl("get", "deployment", name, "-n", "volcano-system", "-o", "json")
        stored = pod_of(json.loads(got.stdout))["containers"][0]["args"]
        return [word for word in stored if word not in usual]

    @contextlib.contextmanager
    def _new_installer(self, folder):
        """Stop Volcano and write `install.yaml`. Once that has been applied, start Pyroclast."""
        volcano.stop(self.sandbox)
        with contextlib.ExitStack() as held:
            chosen = self._choose_ports(held)
            objects = install.installed_objects()
            for body in objects:
                install.call_loopback(body, chosen["admission"])
            (folder / INSTALL_FILE.name).write_text(yaml.safe_dump_all(objects))
            yield
            self._start_pyroclast(chosen)

    def _choose_ports(self, held):
        return {name: ports.reserve(held) for name in COMPONENTS}

    def _start_pyroclast(self, chosen_ports):
        install.define_components(self.sandbox, chosen_ports)
        for name in COMPONENTS:
            install.add_flags(self.sandbox, name, self.added_flags(name))
            self.sandbox.restart(name)

    def switch_back(self):
        for name in COMPONENTS:
            self.sandbox.stop(name, grace=10)
        self.follow("Switch back")
        self.follow("Before Volcano starts, cordon vGPU nodes")
        self.start_volcano()
        self.follow("Once it schedules, uncordon them")
