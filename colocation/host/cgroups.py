"""The control groups that kubelet makes for pods, under cgroup v1 or v2 and either driver."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from colocation.options import Driver
from colocation.plan.settings import INHERITED, Values
from colocation.pods import ALL_PODS, BEST_EFFORT, Group

_SCOPES = ("cri-containerd-{}.scope", "crio-{}.scope", "docker-{}.scope")
_CONTAINERS = {Driver.SYSTEMD: _SCOPES, Driver.CGROUPFS: ("{}", "crio-{}")}
GONE = (errno.ENOENT, errno.ENODEV)
"""The errors for a group that is not there yet, or no longer."""


def relative_path(group: Group, driver: Driver, kube_root: str = "") -> str:
    """The folder of all pods, a class or a pod."""
    words = [*kube_root.split("/"), "kubepods", group.qos_class, group.pod and f"pod{group.pod}"]
    words = [word for word in words if word]
    if driver is Driver.CGROUPFS:
        return "/".join(words)
    escaped = (word.replace("-", "_") for word in words)
    return "/".join(f"{name}.slice" for name in accumulate(escaped, "{}-{}".format))


class Tree:
    """Nothing here can name a file outside `kubepods`, or make one."""

    def __init__(self, root: Path, kube_root: str = "", driver: Driver | None = None) -> None:
        """With no driver, it takes the one whose folders hold the most pods."""
        self.v2 = (root / "cgroup.controllers").exists()
        # Under v1, controllers that share a mount have a folder such as `cpu,cpuacct`.
        self._mounts = {name: each for each in root.iterdir() for name in each.name.split(",")}
        self._root, self._kube_root = root, kube_root
        tops = {
            each: self._mount("cpu") / relative_path(ALL_PODS, each, kube_root)
            for each in ([driver] if driver else Driver)
        }
        if not (found := [each for each, top in tops.items() if top.is_dir()]):
            places = " or ".join(map(str, tops.values()))
            raise OSError(f"pods' control groups are not at {places}; check --kube-cgroup-root")
        self.driver = max(found, key=lambda each: len([*tops[each].glob("*/*pod*")]))

    def files(self) -> frozenset[str]:
        """The files that this kernel gives a group below `kubepods`."""
        folders = {self.folder(BEST_EFFORT, each) for each in ("cpu", "memory", "net_cls")}
        return frozenset(file.name for each in folders for file in Path(each).glob("*.*"))

    def folder(self, group: Group, controller: str) -> str:
        path = f"{self._mount(controller)}/{relative_path(group, self.driver, self._kube_root)}"
        if not group.container:
            return path
        choices = [f"{path}/{each.format(group.container)}" for each in _CONTAINERS[self.driver]]
        return next(filter(os.path.isdir, choices), choices[0])

    def read(self, group: Group, file: str) -> str | None:
        """None if the group is not there."""
        try:
            return _read(f"{self.folder(group, file.partition('.')[0])}/{file}")
        except OSError as error:
            if error.errno not in GONE:
                raise
            return None

    def idle(self, groups: Iterable[Group]) -> set[Group]:
        return {group for group in groups if self.read(group, "cpu.idle") == "1"}

    def write(self, values: Values) -> dict[tuple[Group, str], OSError]:
        """Returns what could not be written.

        The kernel wants a burst within its quota, and under v1 a quota within its parent's. Which
        must go first depends on the old values, so what it refuses is tried again after the rest.
        """
        left = list(values)
        while True:
            failed = {}
            for group, file in left:
                try:
                    self._write(group, file, values[group, file])
                except OSError as error:
                    failed[group, file] = error
            if len(failed) in (0, len(left)):
                return failed
            left = list(failed)

    def _write(self, group: Group, file: str, value: str) -> None:
        folder = self.folder(group, file.partition(".")[0])
        _change(f"{folder}/{file}", value)
        for below in Path(folder).glob(f"*/**/{file}") if file in INHERITED else ():
            with suppress(FileNotFoundError):
                _change(str(below), value)

    def _mount(self, controller: str) -> Path:
        return self._root if self.v2 else self._mounts.get(controller, self._root / controller)


def _read(path: str) -> str:
    """Python's file objects would cost more than the read itself."""
    handle = os.open(path, os.O_RDONLY)
    try:
        return os.read(handle, 2**14).decode().strip()
    finally:
        os.close(handle)


def _change(path: str, value: str) -> None:
    if _read(path) != value:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_TRUNC), "wb", buffering=0) as file:
            file.write(value.encode())
