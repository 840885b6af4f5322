"""The project's image, built by its Dockerfile on a base made from this machine's Python.

The base carries the wheels that the build needs, so the build itself uses no network.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from manifests import MONITORING_FILE
from manifests.source.workloads import IMAGE
from sandbox import programs
from sandbox.real import images
from tests.manifests.tools import by_name, pod_of

ROOT = Path(__file__).parents[2]
_BASE = "pyroclast-base:latest"
# Wheels may count on these being on any Linux.
_ASSUMED = "libstdc++.so.6 libgcc_s.so.1 libz.so.1 libpthread.so.0 libdl.so.2 librt.so.1"


def build(folder):
    """Return the archive of the image that the installer names."""
    root, base, built = folder / "root", folder / "base.tar", folder / "pyroclast.tar"
    _add_python(root)
    _add_iproute2(root)
    _add_wheels(root / "wheels")
    offline = ["PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
    images.write_archive(base, _BASE, root, command=["python3"], env=offline)
    nested = _run("stat", "--file-system", "--format=%T", folder).strip() == "overlayfs"
    _run(
        *("unshare", "--net", "--mount"),
        *("buildah", f"--root={folder}/store", f"--runroot={folder}/run"),
        f"--storage-driver={'vfs' if nested else 'overlay'}",
        *("bud", "--isolation=chroot", f"--build-arg=BASE=docker-archive:{base}"),
        *(f"--tag=docker-archive:{built}:{IMAGE}", ROOT),
    )
    for used in (root, folder / "store"):
        shutil.rmtree(used)
    return built


def prometheus(folder):
    """Return the archive of a stand-in for the image that `monitoring.yaml` names."""
    deployment = by_name(MONITORING_FILE.read_text())["Deployment/prometheus"]
    tag, root = pod_of(deployment)["containers"][0]["image"], folder / "root"
    images.add_busybox(root)
    shutil.copy(programs.tool("prometheus"), root / "bin")
    images.write_archive(folder / "image.tar", tag, root, entrypoint=["/bin/prometheus"])
    return folder / "image.tar"


def _add_python(root):
    images.add_busybox(root)
    python = Path(sys.executable).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    unused = shutil.ignore_patterns(
        "site-packages", "test", "config-*", "idlelib", "tkinter", "*.opt-?.pyc"
    )
    shutil.copytree(library, _under(root, library), ignore=unused)
    linked = _run("ldd", python, *library.glob("lib-dynload/*.so"))
    known = dict(re.findall(r"(\S+) \(libc6,[^)]*\) => (\S+)", _run("ldconfig", "-p")))
    needed = {*re.findall(r"(/\S+) \(0x", linked), *(known[name] for name in _ASSUMED.split())}
    # Debian keeps the wheels of ensurepip outside the library.
    for file in (python, *map(Path, needed), *Path("/usr/share/python-wheels").glob("*")):
        _under(root, file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, _under(root, file))
    (root / "bin/python3").symlink_to(python)


def _add_iproute2(root):
    """The Dockerfile would take it from Debian."""
    tools = [shutil.which(name) for name in ("ip", "tc", "bridge")]
    for file in map(Path, re.findall(r"(/\S+) \(0x", _run("ldd", *tools))):
        _under(root, file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, _under(root, file))
    (root / "usr/sbin").mkdir(parents=True, exist_ok=True)
    for tool in tools:
        shutil.copy(tool, root / "usr/sbin")


def _add_wheels(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"] + project["build-system"]["requires"]
    _run(sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", folder, *wanted)


def _under(root, path):
    return root / path.relative_to("/")


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout
