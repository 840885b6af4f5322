"""What the signals that reach `pyroclast run` mean for its Job."""

import contextlib
import math
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator

from pyroclast.terminal import printable

CONFIRM_WITHIN = 3
"""The seconds within which a second Ctrl-C confirms the first."""
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_GLANCE = 0.05


def tell(line: str) -> None:
    """On standard error, which may have gone with the terminal."""
    with contextlib.suppress(OSError):
        print(printable(" ".join(line.split())), file=sys.stderr, flush=True)


class Signals:
    """Keeps signals until they are asked for, so that none cuts a call to the cluster short."""

    def __init__(self) -> None:
        self.pending: deque[int] = deque()
        self._interrupted_at = -math.inf

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        """One that is ignored, as under `nohup`, stays so."""
        numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
        before = {
            number: signal.signal(number, lambda number, _: self.pending.append(number))
            for number in numbers
            if signal.getsignal(number) is not signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def sleep(self, seconds: float) -> None:
        """It ends early if a signal comes."""
        deadline = time.monotonic() + seconds
        while not self.pending and time.monotonic() < deadline:
            time.sleep(_GLANCE)

    @property
    def awaits_confirmation(self) -> bool:
        return time.monotonic() - self._interrupted_at < CONFIRM_WITHIN

    def ask_for_confirmation(self) -> None:
        self._interrupted_at = time.monotonic()
