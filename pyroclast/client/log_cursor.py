"""How far a container's log has been read, so that a broken stream can go on from there."""

import re

_STAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(?:Z|[-+]\d\d:\d\d) ")
_LONGEST_LINE = 2**20
"""Bytes. A longer line is given in pieces."""


class Cursor:
    """Takes a log whose lines begin with kubelet's timestamps, and gives each line once."""

    def __init__(self, keep_stamps: bool) -> None:
        self._keep_stamps = keep_stamps
        self._stamp = b""
        self._with_that_stamp = 0
        self._repeats: int | None = None
        """After a reconnection, how many more lines with the last stamp have been given before."""
        self._rest = bytearray()
        self._used = False

    @property
    def can_resume(self) -> bool:
        return bool(self._stamp) or not self._used

    def reopen(self) -> dict[str, str]:
        """The query for the next stream. The server rounds it down to a whole second."""
        self._rest.clear()
        if not self._stamp:
            return {}
        self._repeats = self._with_that_stamp
        return {"sinceTime": self._stamp.decode().strip(), "tailLines": ""}

    def take(self, chunk: bytes) -> list[bytes]:
        """The new lines that this chunk completes."""
        self._rest += chunk
        if b"\n" not in chunk:
            return self.finish() if len(self._rest) > _LONGEST_LINE else []
        *lines, rest = bytes(self._rest).split(b"\n")
        self._rest[:] = rest
        return [new for line in lines if (new := self._new(line + b"\n"))]

    def finish(self) -> list[bytes]:
        """The last line, if it has no line end."""
        new = self._new(bytes(self._rest)) if self._rest else b""
        self._rest.clear()
        return [new] if new else []

    def _new(self, line: bytes) -> bytes:
        self._used = True
        if not (found := _STAMP.match(line)):
            return line
        stamp = found[0]
        if self._repeats is not None:
            if stamp < self._stamp:
                return b""
            if stamp == self._stamp and self._repeats:
                self._repeats -= 1
                return b""
            self._repeats = None
        self._with_that_stamp = self._with_that_stamp + 1 if stamp == self._stamp else 1
        self._stamp = stamp
        return line if self._keep_stamps else line[found.end() :]
