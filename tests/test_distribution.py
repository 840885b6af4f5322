"""The wheel holds all that the commands need outside a checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("admission", "certs", "cli", "controllers", "manifests", "pyroclast", "sandbox")


def test_the_wheel_has_every_file_of_every_package_and_no_test(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())

    wanted = {
        path.relative_to(ROOT).as_posix()
        for package in (*PACKAGES, "colocation", "scheduler")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"manifests/install.yaml", "scheduler/default.conf"} <= wanted
    assert wanted - held == set()
    assert not [name for name in held if name.startswith("tests/")]
