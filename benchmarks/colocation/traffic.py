"""The service and its client, each of which runs in a pod.

Usage: `python -m benchmarks.colocation.traffic [ADDRESS REQUESTS_A_SECOND SECONDS]`
"""

import hashlib
import json
import random
import socket
import sys
import time

_PORT = 9000
_WORK = bytes(2**20)
"""Each request hashes this."""


def serve() -> None:
    with socket.create_server(("", _PORT)) as server:  # in the pod's own network namespace
        while True:
            with server.accept()[0] as connection:
                while connection.recv(1):
                    connection.sendall(hashlib.sha256(_WORK).digest()[:1])


def ask(address: str, rate: float, seconds: float) -> list[float]:
    """Each latency counts from when the request was due, so a slow answer hides no later one."""
    chance, found = random.Random(0), []
    with socket.create_connection((address, _PORT)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        began = due = time.monotonic()
        while (due := due + chance.expovariate(rate)) < began + seconds:
            time.sleep(max(0, due - time.monotonic()))
            connection.sendall(b"?")
            connection.recv(1)
            found.append(time.monotonic() - due)
    return found


if __name__ == "__main__":
    if len(sys.argv) == 1:
        serve()
    print(json.dumps(ask(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]))))
