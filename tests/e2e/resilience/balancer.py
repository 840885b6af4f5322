"""The webhook's Service: a loopback port that hands each new connection to one of its replicas."""

import contextlib
import itertools
import select
import socket
import socketserver
import threading

from sandbox.ports import HOST


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), self.server.connect() as backend:
            other = {self.request: backend, backend: self.request}
            while True:
                for source in select.select(list(other), [], [])[0]:
                    if not (data := source.recv(2**16)):
                        return
                    other[source].sendall(data)


class Balancer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__((HOST, port), _Relay)
        self._ports = []
        self._lock = threading.Lock()
        self._turns = itertools.count()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def route_to(self, ports):
        """As with kube-proxy, connections that are already open stay where they are."""
        with self._lock:
            self._ports = list(ports)

    def connect(self):
        with self._lock:
            port = self._ports[next(self._turns) % len(self._ports)]
            return socket.create_connection((HOST, port))

    def close(self):
        self.shutdown()
        self.server_close()
