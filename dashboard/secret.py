"""The secret of a dashboard that acts with its user's kubeconfig.

Every user of a machine can reach its loopback ports, so the API answers only those who have seen
the link that the command prints. The secret follows the link's `#`, which a browser does not send,
and the page passes it in a header. A cookie would go to every other port of localhost too.
"""

import secrets

from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

_SCHEME = "token"


class Secret:
    """Generated at each start, so that it is never in a command line or the environment."""

    def __init__(self) -> None:
        self._value = secrets.token_urlsafe(32)

    def link(self, url: str) -> str:
        return f"{url}#/?token={self._value}"

    def check(self, authorization: str) -> None:
        scheme, _, given = authorization.partition(" ")
        right = secrets.compare_digest(given.strip().encode(), self._value.encode())
        if not (right and scheme.lower() == _SCHEME):
            raise Unauthorized(
                "Open the link that pyroclast dashboard printed. Each start prints a new one.",
                www_authenticate=WWWAuthenticate(_SCHEME),
            )
