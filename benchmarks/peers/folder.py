"""A folder with another project's programs, and the YAML files that it installs."""

import os
from pathlib import Path

from benchmarks.report import BenchmarkError
from pyroclast.api.meta import Json
from sandbox import install
from sandbox.folder import Sandbox

_CRD = "CustomResourceDefinition"


class Folder:
    def __init__(self, path: Path, *programs: str) -> None:
        self.path = path.resolve()
        if missing := [name for name in programs if not os.access(path / name, os.X_OK)]:
            raise BenchmarkError(f"{path} lacks the program {missing[0]}")
        if not self.objects(_CRD):
            raise BenchmarkError(f"{path} has no YAML file with a {_CRD}")

    def objects(self, kind: str) -> list[Json]:
        """Those whose kind ends so."""
        found = map(install.installed_objects, sorted(self.path.glob("*.yaml")))
        return [each for in_file in found for each in in_file if each["kind"].endswith(kind)]

    def install_kinds(self, sandbox: Sandbox) -> None:
        """Only the stored version of each kind is served, so that none needs converting."""
        kinds = self.objects(_CRD)
        for body in kinds:
            spec = body["spec"]
            spec["versions"] = [each for each in spec["versions"] if each["storage"]]
            spec.pop("conversion", None)
            sandbox.client.create(install.resource_of(body), body)
        install.await_kinds(sandbox, kinds)
