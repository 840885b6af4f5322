"""Once a process is stopped, its children have let go of their ports too."""

import contextlib
import socket
import sys

from sandbox import ports
from sandbox.process import Process
from tests.e2e.harness.waiting import eventually

# The child's memory makes it slow to die.
FORKING_SERVER = """
import os, signal, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if os.fork() == 0:
    ballast = b"x" * 2**28
    print("listening")
signal.pause()
"""


def test_a_stopped_servers_port_is_free_at_once(tmp_path):
    with contextlib.ExitStack() as held:
        port = ports.reserve(held)
        process = Process("server", tmp_path, tmp_path)
        process.define([sys.executable, "-c", FORKING_SERVER, str(port)])
        process.start()
        held.callback(process.stop)
        eventually(process.log_tail, "listening")
        process.stop()
        with socket.create_server((ports.HOST, port)) as successor:
            assert successor.getsockname() == (ports.HOST, port)
