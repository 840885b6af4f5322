"""Images made from packages, as the real node can pull none. Needs root and mmdebstrap."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from dataclasses import dataclass

from sandbox import programs
from sandbox.real import images

_SUITE = "bookworm"
_PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"
_UNREAD = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale")]


@dataclass(frozen=True)
class Recipe:
    """A minimal Debian with these packages."""

    tag: str
    debian: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    """Installed for Debian's Python, which comes with them."""
    conda: tuple[str, ...] = ()
    """From conda-forge, into /usr/local. Needs micromamba."""
    script: str = ""
    """Run by sh in the image, last and with no network."""
    entrypoint: tuple[str, ...] = ()
    env: tuple[str, ...] = ()

    def archive(self):
        """The image, for `pyroclast sandbox load`. It is built once, and kept in the cache."""
        key = hashlib.sha256(repr((self, _SUITE)).encode()).hexdigest()[:12]
        archive = programs.cache_folder() / "images" / f"{key}.tar"
        archive.parent.mkdir(parents=True, exist_ok=True)
        with archive.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not archive.exists():
                root, draft = archive.with_suffix(".root"), archive.with_suffix(".draft")
                shutil.rmtree(root, ignore_errors=True)
                self._fill(root)
                images.write_archive(
                    draft, self.tag, root, entrypoint=self.entrypoint, env=self.env
                )
                draft.replace(archive)
                shutil.rmtree(root)
        return archive

    def _fill(self, root):
        _add_debian(root, self.debian + (("python-is-python3",) if self.pypi else ()))
        if self.pypi:
            _add_pypi(root, self.pypi)
        if self.conda:
            _add_conda(root, self.conda)
        _run_inside(root, "sh", "-ec", self.script)


def _add_debian(root, packages):
    options = ["--variant=essential", "--dpkgopt=force-unsafe-io", *_UNREAD]
    included = [f"--include={name}" for name in packages]
    _run("unshare", "--mount", "mmdebstrap", *options, *included, _SUITE, root)


def _add_pypi(root, packages):
    wheels = root / "wheels"
    _run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", wheels, "pip", *packages)
    pip = f"/wheels/{next(wheels.glob('pip-*.whl')).name}/pip"
    options = ["--no-index", "--find-links=/wheels", "--no-cache-dir", "--break-system-packages"]
    _run_inside(root, "python3", pip, "install", *options, *packages)
    shutil.rmtree(wheels)


def _add_conda(root, packages):
    prefix = root / "usr/local"
    shutil.rmtree(prefix)
    options = ["--yes", "--override-channels", "--channel=conda-forge", "--no-pyc"]
    places = [f"--prefix={prefix}", "--relocate-prefix=/usr/local"]
    _run("micromamba", "create", *options, *places, *packages)


def _run_inside(root, *command):
    _run("unshare", "--net", "chroot", root, "env", "-i", _PATH, *command)


def _run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)
