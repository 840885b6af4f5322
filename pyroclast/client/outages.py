"""Lets a command that follows a Job outlast an outage of the API server."""

import math
import time
from collections.abc import Callable

from pyroclast.kube.errors import ApiError, UnreachableError

_PATIENCE = 30
"""Seconds after an outage. An API server that is starting refuses even those who have the right."""


class Outages:
    """Tells an outage from a refusal, and warns once of each outage."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._failed_at = -math.inf
        self._warned = False

    def explain(self, error: UnreachableError | ApiError) -> bool:
        """Whether the error may be due to one, so that the call is worth another try."""
        now = time.monotonic()
        if not isinstance(error, ApiError) or error.code >= 500 or error.code == 429:
            self._failed_at = now
        return now - self._failed_at <= _PATIENCE

    def report(self, error: Exception) -> None:
        if not self._warned:
            self._warn(f"{error}; still trying")
        self._warned = True

    def end(self) -> None:
        """The server has answered."""
        self._warned = False
