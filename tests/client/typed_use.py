"""What the Python page promises, as a user's script would write it. `mypy` checks this file."""

from collections.abc import Generator
from typing import assert_type

from pyroclast.client import JobHandle


def use(job: JobHandle, follow: bool) -> None:
    assert_type(job.logs(), str)
    assert_type(job.logs(follow=True), Generator[str])
    assert_type(job.logs(follow=follow), str | Generator[str])
    assert_type(job.attempts()[0].trial, int | None)
