"""HTTP requests that a plugin has the runtime send, so that the engine itself does no I/O."""

from dataclasses import dataclass, field

LONGEST_REPLY = 10 * 2**20


@dataclass(frozen=True, eq=False)
class Call:
    """A POST of JSON if it has a body, and otherwise a GET. It is sent once."""

    url: str = field(repr=False)
    """A full URL, which may hold credentials; or a path on the API server."""
    timeout: float
    body: bytes | None = field(default=None, repr=False)
    verify_tls: bool = True


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    error: str = ""
    """Why there is no body, to follow the server's name: `answered with status 503`.

    It holds no part of the URL or of the response.
    """
    silent: bool = False
    """Whether the server could not be reached, or did not answer in time."""
