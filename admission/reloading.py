"""A value read from files that are replaced while the process runs, as mounted ones are."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class Reloading(Generic[Value]):
    """The first read must succeed. After it, a bad or half-written file leaves the last value."""

    def __init__(self, read: Callable[..., Value], *files: Path) -> None:
        self._read = read
        self._files = files
        self._seen = self._stamps()
        self._value = read(*files)

    def get(self) -> Value:
        if (stamps := self._stamps()) != self._seen:
            about = {"file": str(self._files[0])}
            try:
                self._value = self._read(*self._files)
                log.info("reloaded", extra=about)
            except (OSError, ValueError) as error:
                log.warning("kept the last good version", extra=about | {"error": str(error)})
            self._seen = stamps
        return self._value

    def _stamps(self) -> list[tuple[int, int, int]]:
        try:
            found = [file.stat() for file in self._files]
        except OSError:
            return []
        return [(each.st_ino, each.st_mtime_ns, each.st_size) for each in found]
