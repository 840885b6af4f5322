"""A gunicorn worker that gives a thread only to a request that has wholly arrived.

In gunicorn's threaded worker, each client that stalls in its handshake, headers or body holds a
thread, and a few of them stop all admission. Here an event loop does the waiting. The loop also
answers the probes, and small reviews for hooks that make no look-ups.
"""

import asyncio
import contextlib
import io
import os
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import uvloop
from aiohttp import web
from gunicorn.workers.base import Worker

from admission.hooks import HOOKS
from admission.reloading import Reloading
from pyroclast.api import limits

_READ_TIMEOUT = 10
"""Seconds for a handshake, and for a body. The API server gives up on us after as long."""
_IDLE = 120
"""Longer than Go clients keep an idle connection, so that we never close one as it is reused."""
_SMALL = 2**14
"""Bytes up to which a review is quick enough to answer on the event loop."""
_DRAIN = 2
"""Seconds after SIGTERM in which each connection is closed only after an answer that says so."""


def tls_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(certificate, key)
    return context


class _Server(web.Server):
    """Closes a connection that never sends a request; aiohttp times only the later ones."""

    def __init__(self, application: Any, threads: int) -> None:
        super().__init__(
            self._handle, request_factory=self._request, access_log=None, keepalive_timeout=_IDLE
        )
        self._application = application
        self._threads = ThreadPoolExecutor(threads)
        self._silent: dict[web.RequestHandler, asyncio.TimerHandle] = {}
        self._draining = False

    async def drain(self) -> None:
        """Close connections only after an answer: the API server does not retry a lost review."""
        self._draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN):
                while self.connections:  # noqa: ASYNC110 (aiohttp signals nothing)
                    await asyncio.sleep(0.05)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._silent[handler] = asyncio.get_running_loop().call_later(_IDLE, transport.abort)

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._heard(handler)

    def _request(self, *parts: Any) -> web.BaseRequest:
        message, payload, protocol, writer, task = parts
        loop, limit = asyncio.get_running_loop(), limits.MAX_REQUEST_BYTES
        return web.BaseRequest(
            message, payload, protocol, writer, task, loop, client_max_size=limit
        )

    def _heard(self, handler: web.RequestHandler) -> None:
        if timer := self._silent.pop(handler, None):
            timer.cancel()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        self._heard(request.protocol)
        limit = limits.MAX_REQUEST_BYTES
        if (size := request.content_length or 0) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, size)
        try:
            async with asyncio.timeout(_READ_TIMEOUT):
                body = await request.read()
        except (TimeoutError, ConnectionError):
            raise web.HTTPRequestTimeout from None
        environ = {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.encode(errors="replace").decode("latin-1"),
            "SERVER_NAME": "admission",
            "SERVER_PORT": "443",
            "SERVER_PROTOCOL": "HTTP/1.1",
            "CONTENT_LENGTH": str(len(body)),
            "wsgi.url_scheme": "https",
            "wsgi.errors": sys.stderr,
        }
        response = await self._answer(environ, body)
        if self._draining:
            response.force_close()
        return response

    async def _answer(self, environ: dict[str, Any], body: bytes) -> web.Response:
        hook = HOOKS.get("/" + environ["PATH_INFO"].lstrip("/"))  # the path as Flask routes it
        if len(body) <= _SMALL and not (hook and hook.looks_up):
            return self._call(environ, body)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._call, environ, body)

    def _call(self, environ: dict[str, Any], sent: bytes) -> web.Response:
        environ = environ | {"wsgi.input": io.BytesIO(sent)}
        started: list[Any] = []
        body = b"".join(self._application(environ, lambda *head: started.extend(head)))
        status, headers = started[:2]
        return web.Response(status=int(status[:3]), headers=headers, body=body)


class BufferingWorker(Worker):  # type: ignore[misc]
    def run(self) -> None:
        uvloop.run(self._serve())

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        stop = asyncio.Event()
        for each in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(each, stop.set)
        self._tls = Reloading(tls_context, Path(self.cfg.certfile), Path(self.cfg.keyfile))
        front = self._tls.get()
        front.sni_callback = self._use_latest_certificate
        server = _Server(self.wsgi, self.cfg.threads)
        listeners = [
            await loop.create_server(
                server, sock=each.sock, ssl=front, ssl_handshake_timeout=_READ_TIMEOUT, backlog=1024
            )
            for each in self.sockets
        ]
        while not stop.is_set() and self.ppid == os.getppid():
            self.notify()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5)
        await server.drain()
        for listener in listeners:
            listener.close()
        server.pre_shutdown()
        await server.shutdown(self.cfg.graceful_timeout - _DRAIN - 1)

    def _use_latest_certificate(self, connection: Any, _name: str | None, _: Any) -> None:
        """Runs in every handshake, with or without a server name."""
        connection.context = self._tls.get()
