"""Keeps each call of `step` short, by counting work instead of reading a clock.

A step ends between two pieces of work once it has done enough. But one piece can be long, as when
thousands of pods are placed for one gang, and it runs through plugins that know nothing of steps.
So a step runs in a greenlet, which is a function that can be paused at any depth, and the next
call of `step` resumes it. No thread is involved, and the result is the same as without the pause.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

_Item = TypeVar("_Item")

_END_AT = 50.0
_PAUSE_AT = 70.0
"""Work is counted in units of about one pod's placement."""


class Pacer:
    def __init__(self) -> None:
        self._spent = 0.0
        self._pause_at = _PAUSE_AT
        self._worker: greenlet | None = None
        """One greenlet runs step after step, since starting one costs more than an idle step."""
        self.paused = False
        """While this holds a trial may be open, so the state must be neither read nor changed."""

    @property
    def has_time(self) -> bool:
        """Whether the step may begin another piece of work."""
        return self._spent < _END_AT

    def run(self, step: Callable[[], None]) -> None:
        """Resume the paused step if there is one, and otherwise begin this one."""
        self._spent = _END_AT if self.paused else 0.0
        self._pause_at = self._spent + _PAUSE_AT
        self.paused = False
        if not self._worker:  # an exception ends it
            self._worker = greenlet(_run_steps)
            self._worker.switch()
        self._worker.parent = getcurrent()
        self._worker.switch(step)

    def spend(self, work: float) -> None:
        """Count work that has been done, and pause the step here if it has gone on too long."""
        self._spent += work
        if self._spent >= self._pause_at and getcurrent() is self._worker:
            self.paused = True
            _hand_back()

    def each(self, items: Iterable[_Item], work: float) -> Iterator[_Item]:
        """The items, with so much work counted for each."""
        for item in items:
            self.spend(work)
            yield item

    def end_step(self) -> None:
        """Begin no more work in this step."""
        self._spent = max(self._spent, _END_AT)


def _run_steps() -> None:
    """It keeps no step in a variable, or an engine that is replaced could never be freed."""
    while True:
        _hand_back()()


def _hand_back() -> Callable[[], None]:
    """Return from `Pacer.run`, and wait for its next call. Returns the step that it is given."""
    caller: Any = getcurrent().parent
    step: Callable[[], None] = caller.switch()
    return step
