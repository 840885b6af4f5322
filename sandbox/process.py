"""One background process, recorded on disk so that any later command can find and end it."""

import contextlib
import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import psutil

from sandbox.errors import SandboxError

_PROJECT_ROOT = Path(__file__).parents[1]
_children: dict[int, subprocess.Popen[bytes]] = {}


class Record(msgspec.Struct):
    command: list[str]
    url: str = ""
    """Where it answers `/readyz`, if it does."""
    pid: int = 0
    born: str = ""
    """The process's start time, which tells it from a later process that reuses the pid."""
    wanted: bool = False
    """Whether it was started, and nobody has stopped it since."""
    restarts: int = 0
    """How often it has ended unasked and been started again."""


class Process:
    def __init__(self, name: str, state: Path, logs: Path) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        self._state = state
        self._file = state / f"{name}.process"

    @property
    def defined(self) -> bool:
        return self._file.exists()

    @property
    def record(self) -> Record:
        return msgspec.json.decode(self._file.read_bytes(), type=Record)

    @property
    def running(self) -> bool:
        if not self.defined:
            return False
        record = self.record
        return bool(record.born) and _start_time(record.pid) == record.born

    @property
    def died(self) -> bool:
        """Whether it has ended though nobody stopped it."""
        return self.defined and self.record.wanted and not self.running

    def define(self, command: list[str], url: str = "") -> None:
        self._save(Record(command, url))

    def start(self) -> None:
        with self._locked():
            if not self.running:
                self._spawn(self.record)

    def revive(self) -> None:
        """If it has died, start it again, and say so in its log."""
        with self._locked():
            if not self.died:
                return
            record = self.record
            if not _start_time(record.pid):  # otherwise another process has reused the pid
                self._kill(record.pid)  # a child that is left could hold its port
            record.restarts += 1
            with self.log.open("a") as log:
                when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                log.write(f"{when} sandbox: {self.name} exited; restart {record.restarts}\n")
            self._spawn(record)

    def stop(self, grace: float = 0) -> None:
        """SIGKILL it and its children, after `grace` seconds to obey SIGTERM. It stays down."""
        if not self.defined:
            return
        with self._locked():
            record = self.record
            record.wanted = False
            self._save(record)
        if not self.running:
            return
        if grace:
            _signal(record.pid, signal.SIGTERM)
            _await(lambda: not self.running, grace)
        self._kill(record.pid)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The supervisor and a command may both be about to start or stop it."""
        with self._file.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _spawn(self, record: Record) -> None:
        with self.log.open("ab") as log:
            try:
                child = subprocess.Popen(
                    record.command,
                    cwd=self._state,
                    env=_environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise SandboxError(f"could not run {self.name}: {error}") from error
        _children[child.pid] = child
        record.pid, record.born, record.wanted = child.pid, _start_time(child.pid), True
        self._save(record)

    def _kill(self, group: int) -> None:
        _signal(group, signal.SIGKILL)
        if not _await(lambda: not (self.running or _has_members(group)), 60):
            raise SandboxError(f"{self.name} (process {group}) outlived SIGKILL")

    def log_tail(self, lines: int = 20) -> str:
        if not self.log.exists():
            return ""
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 2**16))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])

    def failure(self, what: str) -> SandboxError:
        return SandboxError(f"{self.name} {what}. The end of {self.log}:\n{self.log_tail()}")

    def _save(self, record: Record) -> None:
        draft = self._file.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(record))
        draft.replace(self._file)


def _await(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _has_members(group: int) -> bool:
    """Whether any process in the group lives. A child may hold a port after its parent is gone."""
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == group and _start_time(pid):
                return True
    return False


def _signal(group: int, which: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, which)


def _start_time(pid: int) -> str:
    """When a live process started, in hundredths of a second; empty if it has ended."""
    if (child := _children.get(pid)) and child.poll() is not None:
        del _children[pid]
    try:
        process = psutil.Process(pid)
        # A process shows as a zombie once its main thread ends, though other threads may still run.
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            return ""
        started = process.create_time()
    except psutil.Error:
        return ""
    if psutil.LINUX:  # which counts from boot, so the date changes when the clock is set
        started -= psutil.boot_time()
    return str(round(started * 100))


def _environment() -> dict[str, str]:
    """This process's environment, without the variables that name a proxy, a cluster or an etcd.

    `PYTHONPATH` starts with this copy of the code.
    """
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith(("KUBE", "ETCD_"))
    }
    search = filter(None, [str(_PROJECT_ROOT), os.environ.get("PYTHONPATH")])
    return kept | {
        "PYTHONPATH": os.pathsep.join(search),
        "PYTHONUNBUFFERED": "1",
        "PYROCLAST_TRACEBACK": "1",
    }
