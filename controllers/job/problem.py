"""Why a Job cannot go on for now."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from pyroclast.kube.errors import ApiError, ConflictError

_LONGEST_MESSAGE = 1024


class Notice(NamedTuple):
    """The reason and message of an event, or of a Job's state."""

    reason: str
    message: str


class JobError(Exception):
    """Shown on the Job and tried again. It never ends the Job."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.notice = Notice(reason, message[:_LONGEST_MESSAGE])


@contextlib.contextmanager
def reported(reason: str, doing: str) -> Iterator[None]:
    """Turn the API server's refusal into a `JobError`. A stale copy is merely retried."""
    try:
        yield
    except ConflictError:
        raise
    except ApiError as error:
        raise JobError(reason, f"Cannot {doing}: {error}") from None
