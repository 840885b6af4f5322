"""Tells whether a process is busy starting work, so that writes that start no pod can wait."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator

_AFTER_A_CALL = 0.03
"""Seconds that cover the gap between two steps in the start of one job."""
_AFTER_A_SLOW_CALL = 1.0
"""On a slow API server that gap grows with the time that a call takes, up to this."""
_AFTER_A_BURST = 0.3
_BURST = 40
"""So many calls begun or ended within `_AFTER_A_BURST` seconds make a burst."""


class Rush:
    """It goes by when calls begin and end, so a call that hangs holds nothing up."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._latest: deque[float] = deque(maxlen=_BURST)
        self._ends = 0.0

    def left(self) -> float:
        """The seconds until it is over, unless more work is started."""
        return max(0.0, self._ends - self._clock())

    @contextlib.contextmanager
    def starting_work(self) -> Iterator[None]:
        """Put this around a call that creates a PodGroup, or creates or binds a pod."""
        began = self._clock()
        self.note()
        try:
            yield
        finally:
            self.note()
            now = self._clock()
            self._ends = max(self._ends, now + min(2 * (now - began), _AFTER_A_SLOW_CALL))

    def note(self) -> None:
        """Such a call has begun or ended, in this process or in another."""
        now = self._clock()
        self._latest.append(now)
        burst = len(self._latest) == _BURST and now - self._latest[0] < _AFTER_A_BURST
        self._ends = max(self._ends, now + (_AFTER_A_BURST if burst else _AFTER_A_CALL))
