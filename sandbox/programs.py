"""The Kubernetes programs: pinned conda-forge builds in a user cache, or the user's own."""

import fcntl
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import SandboxError

REQUIRED = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
KUBERNETES_VERSION = "1.34.3"

_OWN_PROGRAMS = f"Pass --programs with a folder that holds {', '.join(REQUIRED)}."


class _Package(NamedTuple):
    file_name: str
    size: int
    sha256: str


# Static Go programs, so there are no dependencies to solve for.
_PACKAGES = (
    _Package(
        "etcd-3.4.16-ha8f183a_0.tar.bz2",
        23939076,
        "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    ),
    _Package(
        f"kubernetes-client-{KUBERNETES_VERSION}-h6950dcc_0.conda",
        26335888,
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    ),
    _Package(
        f"kubernetes-node-{KUBERNETES_VERSION}-h6950dcc_0.conda",
        41702021,
        "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    ),
    _Package(
        f"kubernetes-server-{KUBERNETES_VERSION}-h6950dcc_0.conda",
        62080794,
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    ),
)
_TOOLS = {
    "coredns": _Package(
        "coredns-1.8.4-ha8f183a_0.tar.bz2",
        13820267,
        "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
    ),
    "helm": _Package(
        "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        14583884,
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    ),
    "kustomize": _Package(
        "kustomize-5.8.1-ha8f183a_0.conda",
        8858163,
        "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
    ),
    "prometheus": _Package(
        "prometheus-2.34.0-ha8f183a_0.tar.bz2",
        34940655,
        "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954",
    ),
    "actionlint": _Package(
        "actionlint-1.7.12-h8bc977c_0.conda",
        2131192,
        "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
    ),
}
_PINS = hashlib.sha256(repr(_PACKAGES).encode()).hexdigest()[:8]
_PREFIX_NAME = f"kubernetes-{KUBERNETES_VERSION}-{_PINS}"


def is_pinned(program: Path) -> bool:
    return _PREFIX_NAME in program.resolve().parts


def locate(folder: Path | None = None) -> Path:
    """The folder of programs: `folder`, else `$PYROCLAST_PROGRAMS`, else the cache, filled once."""
    named = folder or os.environ.get("PYROCLAST_PROGRAMS")
    title = f"Kubernetes {KUBERNETES_VERSION}"
    found = (
        Path(named).resolve() if named else _cached(_PREFIX_NAME, title, _PACKAGES, _OWN_PROGRAMS)
    )
    if missing := [name for name in REQUIRED if not shutil.which(found / name)]:
        raise SandboxError(f"{found} lacks {', '.join(missing)}")
    return found


def tool(name: str) -> Path:
    """A further program, such as helm: the one in `$PYROCLAST_PROGRAMS`, else the cache's."""
    own = os.environ.get("PYROCLAST_PROGRAMS")
    if own and (found := shutil.which(name, path=own)):
        return Path(found).resolve()
    package = _TOOLS[name]
    advice = f"Put {name} in the folder that PYROCLAST_PROGRAMS names."
    return _cached(f"{name}-{package.sha256[:8]}", name, [package], advice) / name


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyroclast"


def _cached(folder: str, title: str, packages: Sequence[_Package], advice: str) -> Path:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SandboxError(
            f"the sandbox fetches {title} only for Linux on x86-64, and this is"
            f" {sys.platform} on {platform.machine()}. {advice}"
        )
    cache = cache_folder()
    prefix = cache / folder
    complete = prefix / "complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _install(prefix, title, packages, advice)
                complete.touch()
    return prefix / "bin"


def _install(prefix: Path, title: str, packages: Sequence[_Package], advice: str) -> None:
    megabytes = sum(each.size for each in packages) // 10**6
    print(f"Fetching {title} ({megabytes} MB), once", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [sys.executable, "-P", "-m", "sandbox.fetch", str(prefix), json.dumps(packages)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        cause = done.stdout.strip() or f"exit code {done.returncode}"
        raise SandboxError(f"could not fetch {title} from conda-forge: {cause}\n{advice}")
