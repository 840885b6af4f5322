"""Most reviews need no look-up, and handing them to a thread would cost more than they do.

So the worker tries a small request on its event loop first. Until it calls the API server, a
review has changed nothing, so one that turns out to need that is simply begun again in a thread.
"""

import asyncio

import urllib3

from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient


class WouldBlock(BaseException):
    """No error: it must pass through Flask's handlers."""


def leave_the_loop() -> None:
    """Call before anything that waits."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise WouldBlock


class OffLoopClient(BlockingClient):
    def respond(self, call: calls.Call, *, stream: bool = False) -> urllib3.BaseHTTPResponse:
        leave_the_loop()
        return super().respond(call, stream=stream)
