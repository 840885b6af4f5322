"""The blocking client of the webhook, the command line and tests. Threads may share one."""

import time
from collections.abc import Iterator
from typing import Any

import urllib3

from pyroclast.api.meta import Json, Object, Resource, T
from pyroclast.kube import calls, nesting
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ConflictError, NotFoundError, UnreachableError, api_error

_ATTEMPTS = 4


class BlockingClient:
    """The calls of `Client`, with the same meanings. Failures raise a `KubeError`."""

    def __init__(self, connection: Connection, *, timeout: float = 30, pool: int = 8) -> None:
        self.connection = connection
        self._timeout = timeout
        options: dict[str, Any] = {
            "maxsize": pool,
            "ssl_context": connection.tls,
            "cert_reqs": connection.tls.verify_mode,
            "server_hostname": connection.server_name,
        }
        self._pool = (
            urllib3.ProxyManager(connection.proxy, **options)
            if connection.proxy
            else urllib3.PoolManager(**options)
        )

    def get(self, resource: Resource[T], namespace: str, name: str) -> T | None:
        try:
            return self._fetch(resource, calls.get(resource, namespace, name))
        except NotFoundError:
            return None

    def close(self) -> None:
        """Close the idle connections. A later call opens a new one."""
        pools = self._pool.pools
        for key in pools.keys():  # noqa: SIM118 (this container cannot be iterated)
            pools[key].close()
        self._pool.clear()

    def items(self, resource: Resource[Any], namespace: str = "", **query: str) -> Iterator[bytes]:
        """Each listed object as JSON, whole."""
        for page in self.pages(resource, namespace, **query):
            yield from map(bytes, page.items or ())

    def pages(
        self, resource: Resource[Any], namespace: str = "", **query: str
    ) -> Iterator[calls.Page]:
        token = ""
        while True:
            body = self.send(calls.page(resource, namespace, query, token))
            page = nesting.decode(body, calls.Page)
            yield page
            if not (token := page.metadata.next_page):
                return

    def list(self, resource: Resource[T], namespace: str = "", **query: str) -> list[T]:
        items = self.items(resource, namespace, **query)
        return [nesting.decode(item, resource.model) for item in items]

    def create(self, resource: Resource[T], body: Json, **query: str) -> T:
        return self._fetch(resource, calls.create(resource, body, query))

    def apply(self, resource: Resource[T], body: Json, manager: str = "pyroclast") -> T:
        return self._fetch(resource, calls.apply(resource, body, manager))

    def patch(
        self,
        resource: Resource[T],
        target: Object,
        body: Any,
        *,
        sub: str = "",
        kind: calls.PatchType = "merge",
        unchanged: bool = False,
    ) -> T:
        return self._fetch(resource, calls.patch(resource, target, body, sub, kind, unchanged))

    def delete(self, resource: Resource[Any], target: Object, **options: Any) -> bool:
        try:
            self.send(calls.delete(resource, target, options))
        except (NotFoundError, ConflictError):
            return False
        return True

    def send(self, call: calls.Call) -> bytes:
        return self.respond(call).data

    def respond(
        self, call: calls.Call, *, stream: bool = False, silence: float | None = None
    ) -> urllib3.BaseHTTPResponse:
        """The successful response, with its headers.

        With `stream`, its body is still unread, and each read waits for at most `silence` seconds.
        """
        attempts = 0
        while True:
            response = self._request(call, stream, silence)
            if response.status < 400:
                return response
            attempts += 1
            body = response.data
            asked = response.headers.get("Retry-After")
            delay = self.connection.retry_delay(response.status, asked)
            if delay is None or attempts == _ATTEMPTS:
                raise api_error(response.status, body, any_version=call.any_version)
            time.sleep(delay)

    def _fetch(self, resource: Resource[T], call: calls.Call) -> T:
        return nesting.decode(self.send(call), resource.model)

    def _request(
        self, call: calls.Call, stream: bool, silence: float | None
    ) -> urllib3.BaseHTTPResponse:
        server = self.connection.server
        try:
            return self._pool.request(
                call.method,
                server + call.target,
                body=call.payload,
                headers=urllib3.HTTPHeaderDict(self.connection.headers_for(call)),
                timeout=urllib3.Timeout(self._timeout, read=silence if stream else self._timeout),
                preload_content=not stream,
                retries=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error
            raise UnreachableError(f"no answer from {server}: {cause}") from error
