"""Switching a sandbox between Volcano and Pyroclast, with the commands of docs/migration.md.

Local processes stand in for the pods that those commands delete and create.
"""

import contextlib

import yaml

from manifests import BASE_FILE, FOLDER
from sandbox import install, ports, volcano
from sandbox.folder import COMPONENTS
from tests.e2e.install.manual import documented


class Stage:
    def __init__(self, sandbox, folder, checkout):
        self.sandbox = sandbox
        self._folder = folder
        self._checkout = checkout
        (checkout / "manifests").mkdir()
        (checkout / "manifests" / BASE_FILE.name).symlink_to(BASE_FILE)

    def start_volcano(self, **options):
        volcano.start(self.sandbox, self._folder, volcano.Options(vgpu=True, **options))

    def follow(self, heading):
        documented(self.sandbox, heading, "migration.md", self._checkout)

    def take_over(self):
        """The scheduler goes on with the configuration that Volcano had."""
        volcano.stop(self.sandbox)
        with contextlib.ExitStack() as held:
            chosen = {name: ports.reserve(held) for name in COMPONENTS}
            objects = install.installed_objects(FOLDER / "install.yaml")
            for body in objects:
                install.call_loopback(body, chosen["admission"])
            (self._checkout / "manifests" / "install.yaml").write_text(yaml.safe_dump_all(objects))
            self.follow("Take over")
            install.define_components(self.sandbox, chosen)
            for name in COMPONENTS:
                self.sandbox.restart(name)

    def switch_back(self):
        for name in COMPONENTS:
            self.sandbox.stop(name, grace=10)
        self.follow("Switch back")
        self.follow("Before Volcano starts, cordon vGPU nodes")
        self.start_volcano()
        self.follow("Once it schedules, uncordon them")
