"""The asyncio client of the long-running processes."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from typing import Any, Self

import aiohttp
from prometheus_client import Counter
from yarl import URL

from pyroclast.api.meta import Json, Object, Resource, T
from pyroclast.kube import calls, nesting
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import (
    ConflictError,
    KubeError,
    NotFoundError,
    UnreachableError,
    api_error,
)
from pyroclast.kube.rush import Rush

_ATTEMPTS = 4
_PILE = 4
"""More calls than this under way at once are piling up."""
_REQUESTS = Counter(
    "pyroclast_api_requests", "Requests to the API server, by outcome.", ["method", "code"]
)


class Client:
    """Use as `async with Client(connection) as client`. Failures raise a `KubeError`."""

    def __init__(self, connection: Connection, *, concurrency: int = 32, timeout: float = 30):
        self.connection = connection
        self.may_write: Callable[[], bool] = lambda: True
        """Asked just before each write. A leader's lease answers it."""
        self.may_delete = asyncio.Event()
        """Deletions wait while this is cleared."""
        self.may_delete.set()
        self.rush = Rush()
        self._slots = asyncio.Semaphore(concurrency)
        self._timeout = aiohttp.ClientTimeout(total=timeout)
        self._under_way = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=connection.tls, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**20,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, resource: Resource[T], namespace: str, name: str) -> T | None:
        try:
            return await self._fetch(resource, calls.get(resource, namespace, name))
        except NotFoundError:
            return None

    async def pages(
        self, resource: Resource[Any], namespace: str = "", **query: str
    ) -> AsyncIterator[calls.Page]:
        token = ""
        while True:
            body = await self.send(calls.page(resource, namespace, query, token))
            page = nesting.decode(body, calls.Page)
            yield page
            if not (token := page.metadata.next_page):
                return

    async def list(self, resource: Resource[T], namespace: str = "", **query: str) -> list[T]:
        return [
            nesting.decode(item, resource.model)
            async for page in self.pages(resource, namespace, **query)
            for item in page.items or ()
        ]

    async def create(self, resource: Resource[T], body: Json, **query: str) -> T:
        return await self._fetch(resource, calls.create(resource, body, query))

    async def apply(self, resource: Resource[T], body: Json, manager: str = "pyroclast") -> T:
        return await self._fetch(resource, calls.apply(resource, body, manager))

    async def patch(
        self,
        resource: Resource[T],
        target: Object,
        body: Any,
        *,
        sub: str = "",
        kind: calls.PatchType = "merge",
        unchanged: bool = False,
    ) -> T:
        """Patch that very object; with `unchanged`, only if nobody wrote it since it was read.

        A custom resource's `status` subresource ignores the UID, so pass `unchanged` there.
        """
        return await self._fetch(
            resource, calls.patch(resource, target, body, sub, kind, unchanged)
        )

    async def delete(self, resource: Resource[Any], target: Object, **options: Any) -> bool:
        """Delete that very object, with DeleteOptions. False if it was gone already."""
        try:
            await self.send(calls.delete(resource, target, options))
        except (NotFoundError, ConflictError):
            return False
        return True

    async def send(self, call: calls.Call) -> bytes:
        """Any call, once a slot is free."""
        if call.method == "DELETE":
            await self.may_delete.wait()
        self._under_way += 1
        self._idle.clear()
        try:
            async with self._slots:
                return await self._send(call, guarded=call.method != "GET")
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._idle.set()

    async def send_now(self, call: calls.Call) -> bytes:
        """A call that waits behind no other and needs no leave: the lease's own."""
        return await self._send(call, guarded=False)

    def rushed(self) -> bool:
        """Whether calls are piling up, or work is being started."""
        return self._under_way > _PILE or self.rush.left() > 0

    async def lull(self, at_most: float) -> None:
        """Wait until no call is under way, so that a minor write goes last."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await self._idle.wait()
                while left := self.rush.left():
                    await asyncio.sleep(left)
                    await self._idle.wait()

    async def stream(self, call: calls.Call, silence: float) -> AsyncIterator[Sequence[bytes]]:
        """The lines of a long response, in the batches in which they arrive."""
        rest = b""
        async with contextlib.aclosing(self.chunks(call, silence)) as chunks:
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                yield lines

    async def chunks(self, call: calls.Call, silence: float | None) -> AsyncGenerator[bytes]:
        """A long response, as it arrives."""
        timeout = aiohttp.ClientTimeout(connect=silence or self._timeout.total, sock_read=silence)
        async with self._open(call, timeout) as response:
            if response.status >= 400:
                error = api_error(response.status, await response.read())
                await asyncio.sleep(self._retry_delay(response) or 0)  # the caller will try again
                raise error
            async for chunk in response.content.iter_any():
                yield chunk

    async def _fetch(self, resource: Resource[T], call: calls.Call) -> T:
        return nesting.decode(await self.send(call), resource.model)

    async def _send(self, call: calls.Call, *, guarded: bool) -> bytes:
        attempts = 0
        while True:
            if guarded and not self.may_write():
                raise KubeError("this replica does not hold the lease")
            async with self._open(call, self._timeout) as response:
                body = await response.read()
            _REQUESTS.labels(call.method, response.status).inc()
            if response.status < 400:
                return body
            attempts += 1
            delay = self._retry_delay(response)
            if delay is None or attempts == _ATTEMPTS:
                raise api_error(response.status, body, any_version=call.any_version)
            await asyncio.sleep(delay)

    def _retry_delay(self, response: aiohttp.ClientResponse) -> float | None:
        return self.connection.retry_delay(response.status, response.headers.get("Retry-After"))

    @contextlib.asynccontextmanager
    async def _open(
        self, call: calls.Call, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        connection = self.connection
        try:
            async with self._session.request(
                call.method,
                URL(connection.server + call.target, encoded=True),
                data=call.payload,
                headers=connection.headers_for(call),
                timeout=timeout,
                proxy=connection.proxy,
                server_hostname=connection.server_name,
                skip_auto_headers=("Accept-Encoding",),
                allow_redirects=False,
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise UnreachableError(f"no answer from {connection.server}: {cause}") from error
