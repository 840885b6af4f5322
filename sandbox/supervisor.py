"""Restarts a sandbox's processes when they exit unasked, as kubelet restarts containers.

The scheduler and the controllers rely on that: each exits when it cannot renew its Lease.
Run as `python -m sandbox.supervisor STATE LOGS NAME...`.
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.process import Process

NAME = "supervisor"

_POLL = 0.25
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0
_HEALTHY_AFTER = 60.0


@dataclass
class Watch:
    """One process. The pause before a restart doubles for as long as it keeps exiting."""

    process: Process
    pause: float = _FIRST_PAUSE
    restarted: float = 0.0
    due: float | None = None

    def check(self, now: float) -> None:
        if not self.process.died:
            self.due = None
        elif self.due is None:
            if now - self.restarted > _HEALTHY_AFTER:
                self.pause = _FIRST_PAUSE
            self.due = now + self.pause
            print(f"{self.process.name} exited; restarting it in {self.pause:.0f} s")
        elif now >= self.due:
            self.restarted, self.due, self.pause = now, None, min(2 * self.pause, _LONGEST_PAUSE)
            self.process.revive()


def supervise(state: Path, logs: Path, names: list[str]) -> None:
    """Until it is stopped, or the sandbox's folder is deleted."""
    watches = [Watch(Process(name, state, logs)) for name in names]
    while Process(NAME, state, logs).defined:
        for watch in watches:
            try:
                watch.check(time.monotonic())
            except (OSError, SandboxError) as error:
                print(f"cannot restart {watch.process.name}: {error}")
        time.sleep(_POLL)


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
