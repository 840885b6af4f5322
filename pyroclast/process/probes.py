"""`/healthz`, `/readyz` and `/metrics`, served from the event loop so that a stuck loop shows."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from pyroclast.process.exposition import render
from pyroclast.process.options import split_address


@contextlib.asynccontextmanager
async def serving(
    addresses: Iterable[str],
    ready: Callable[[], bool],
    before_scrape: Callable[[], Awaitable[None]],
    more_routes: Iterable[web.RouteDef] = (),
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready() else web.Response(status=503, text="starting")

    async def metrics(_: web.Request) -> web.Response:
        await before_scrape()
        return web.Response(body=await render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)]
    )
    app.add_routes(more_routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        for address in set(addresses) - {""}:
            host, port = split_address(address)
            await web.TCPSite(runner, host or None, port).start()
        yield
    finally:
        await runner.cleanup()
