"""Calls the command line in this process, which saves a second for each call."""

import contextlib
import io
from dataclasses import dataclass
from unittest import mock

from cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        """A table's rows, each by column title."""
        titles, *rows = (line.split() for line in self.out.splitlines())
        return [dict(zip(titles, row, strict=True)) for row in rows]

    @property
    def error(self):
        """The one line of a failure."""
        assert self.code == 255, self
        (line,) = self.err.splitlines()
        assert line.startswith("Error: "), line
        assert "unexpected" not in line, line
        return line.removeprefix("Error: ")


def _stream(data=b""):
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", write_through=True)


def invoke(program, *args, stdin=b"", out=None):
    out, err = out or _stream(), _stream()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch("sys.stdin", _stream(stdin)),
    ):
        code = main(program, [str(arg) for arg in args])
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
