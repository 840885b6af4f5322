"""One slow read at a time, whose result all the threads that wait for it share."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class SharedRead(Generic[_Value]):
    """A thread waits for two reads at most: the one under way, and the next.

    Behind a plain lock it could wait for ever, since later threads may take the lock first.
    """

    def __init__(self, read: Callable[[], _Value], empty: _Value) -> None:
        self.latest = empty
        self.under_way = False
        self._read = read
        self._began = -math.inf
        self._ended = threading.Condition()

    def since(self, oldest: float) -> _Value:
        """The result of a read that began no earlier than `oldest`, by `time.monotonic`."""
        with self._ended:
            self._ended.wait_for(lambda: self._began >= oldest or not self.under_way)
            if self._began >= oldest:
                return self.latest
            self.under_way = True
        try:
            began = time.monotonic()
            self.latest = self._read()
            self._began = began
            return self.latest
        finally:
            with self._ended:
                self.under_way = False
                self._ended.notify_all()
