"""A loopback TCP proxy in front of the API server, whose connections can fall silent."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from pyroclast.kube.client import Client
from pyroclast.kube.connection import Connection


class Proxy:
    def __init__(self, port):
        self._port = port
        self._links = []
        self._silenced = set()
        self._open = True

    def silence(self):
        """Swallow all traffic without closing anything, as a dead load balancer does."""
        self._open = False
        self._silenced.update(self._links)

    def reopen(self):
        """Carry new connections again. Those that were silenced stay so."""
        self._open = True

    def close(self):
        for writer in self._links:
            writer.transport.abort()

    async def serve(self, reader, writer):
        upstream_reader, upstream = await asyncio.open_connection("127.0.0.1", self._port)
        self._links += [writer, upstream]
        if not self._open:
            self._silenced |= {writer, upstream}
        await asyncio.gather(self._carry(reader, upstream), self._carry(upstream_reader, writer))

    async def _carry(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                if writer not in self._silenced and not writer.is_closing():
                    writer.write(data)
        if writer not in self._silenced:
            writer.close()


@contextlib.asynccontextmanager
async def proxied_client(sandbox):
    """A client that reaches the API server through a proxy, and the proxy."""
    proxy = Proxy(urlsplit(sandbox.client.connection.server).port)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    master = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        async with Client(Connection(sandbox.kubeconfig, master=master)) as client:
            yield client, proxy
    finally:
        server.close()
        proxy.close()
