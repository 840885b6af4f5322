"""Loopback ports for a sandbox, safe from other sandboxes that start at the same time."""

import contextlib
import random
import socket

from sandbox.errors import SandboxError

HOST = "127.0.0.1"

# Below the range of outgoing connections, one of which could take a port during a restart.
_RANGE = range(15000, 32000)


def reserve(held: contextlib.ExitStack) -> int:
    """A free port. While `held` is open a server may listen on it, but nobody can reserve it."""
    for port in random.sample(_RANGE, 200):
        placeholder = socket.socket()
        try:
            placeholder.bind((HOST, port))
        except OSError:
            placeholder.close()
            continue
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.enter_context(placeholder)
        return port
    raise SandboxError(f"found no free port on {HOST}")
