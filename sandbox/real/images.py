"""Images made from files on this machine, as the real node can pull none."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

BUSYBOX = "busybox:latest"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def add_busybox(root: Path) -> None:
    """Give a root file system a shell and its tools, from the machine's static busybox."""
    for folder in ("bin", "etc", "tmp"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    program = shutil.copy(shutil.which("busybox") or "busybox", root / "bin")
    for name in subprocess.check_output([program, "--list"], text=True).split():
        if not (root / "bin" / name).exists():
            (root / "bin" / name).symlink_to("busybox")


def write_archive(
    archive: Path,
    tag: str,
    root: Path,
    *,
    entrypoint: Sequence[str] = (),
    command: Sequence[str] = (),
    env: Sequence[str] = (),
) -> None:
    """Write the folder `root` as an image of one layer, in the format of `docker save`."""
    with tempfile.TemporaryFile(dir=archive.parent) as layer, tarfile.open(archive, "w") as tar:
        with tarfile.open(fileobj=layer, mode="w") as content:
            for each in sorted(root.iterdir()):
                content.add(each, each.name)
        _add(tar, "layer.tar", layer)
        layer.seek(0)
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Entrypoint": entrypoint, "Cmd": command, "Env": [f"PATH={_PATH}", *env]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
        _add(tar, "config.json", io.BytesIO(json.dumps(config).encode()))
        _add(tar, "manifest.json", io.BytesIO(json.dumps(manifest).encode()))


def _add(tar: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = content.seek(0, io.SEEK_END)
    content.seek(0)
    tar.addfile(entry, content)
