"""A loopback HTTP proxy in front of the sandbox's API server, which can be told to misbehave.

Each replica has a port of its own, and its requests keep their own credentials. The proxy runs in
a thread; the rig steers it by setting plain attributes.
"""

import asyncio
import contextlib
import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from sandbox import ports

LOSE_REPLY = 0
"""In place of a status: carry the write out, then hang up."""
_REASONS = {409: "Conflict", 429: "TooManyRequests", 500: "InternalError", 504: "Timeout"}
_HEADERS = ("Authorization", "Content-Type", "Accept", "User-Agent")


@dataclass(eq=False)
class Trap:
    """Spoils the next `left` requests that matter: those for a Lease or an event go free."""

    status: int
    left: int
    methods: tuple[str, ...] = ("POST", "PATCH", "DELETE")
    path: str = ""
    """Only requests whose path contains this."""
    sprung: int = 0


@dataclass(eq=False)
class Delay:
    """Holds up the next write whose path ends so. It goes on even if its sender has died."""

    path: str = ""
    sender: str = ""
    """The replica whose write is held, once there is one."""
    over: bool = False
    """Set it to let the write go."""
    status: int | None = None
    """What the API server then answered; 0 for nothing."""


@dataclass
class Line:
    """How one component's requests are treated."""

    traps: list[Trap] = field(default_factory=list)
    delays: list[Delay] = field(default_factory=list)
    down: bool = False
    """Answer everything with 503, as a balancer with no server behind it does."""
    stalled: str | None = None
    """Hold back the watches whose path ends so; all of them, if it is empty."""
    watches: dict = field(default_factory=dict)
    leader: str = ""
    """The replica that last wrote the Lease."""

    def stalls(self, path):
        return self.stalled is not None and path.endswith(self.stalled)

    def trap_for(self, request):
        traps = self.traps if _matters(request) else ()
        set_for_it = (t for t in traps if request.method in t.methods and t.path in request.path)
        return next((t for t in set_for_it if t.left > 0), None)

    def delay_for(self, request):
        delays = self.delays if _matters(request) and request.method != "GET" else ()
        return next((d for d in delays if not d.sender and request.path.endswith(d.path)), None)


class Proxy:
    def __init__(self, connection):
        self.seen = Counter()
        """Watches that ended because their history was gone, and the fate of delayed writes."""
        self.writes = []
        """The replica and path of each write that was not for a Lease, in order of arrival."""
        self.gaps = {"pods": [], "resourceclaims": []}
        """Each time that the controllers could not read the changes to these: the resource
        version that they asked from, and when."""
        self._connection = connection
        self._runners = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._session = self._call(self._connect())

    def listen(self, line, replica):
        """Returns the address to give that replica."""
        return self._call(self._listen(line, replica))

    def cut(self, line):
        """Break the line's watches, and return how many there were."""
        watches = list(line.watches)
        for transport in watches:
            self._loop.call_soon_threadsafe(transport.abort)
        return len(watches)

    def close(self):
        self._call(self._session.close())
        for runner in self._runners:
            self._call(runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _connect(self):
        connector = aiohttp.TCPConnector(ssl=self._connection.tls, limit=0)
        return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())

    async def _listen(self, line, replica):
        async def handle(request):
            with contextlib.suppress(aiohttp.ClientError, OSError):
                if (response := await self._answer(line, replica, request)) is not None:
                    return response
            if request.transport:
                request.transport.abort()
            return web.Response()

        server = web.Server(handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, ports.HOST, 0).start()
        self._runners.append(runner)
        return f"http://{ports.HOST}:{runner.addresses[0][1]}"

    async def _answer(self, line, replica, request):
        """None hangs up."""
        body, trap = await request.read(), line.trap_for(request)
        is_write, is_lease = request.method != "GET", "/leases" in request.path
        if is_write and not is_lease:
            self.writes.append((replica, request.path))
        if line.down:
            return web.Response(status=503, text="<h1>No healthy upstream</h1>")
        if trap and trap.status != LOSE_REPLY:
            trap.left, trap.sprung = trap.left - 1, trap.sprung + 1
            return _refusal(trap.status)
        if "watch" in request.query:
            return await self._watch(line, replica, request)
        if delay := line.delay_for(request):
            delay.sender = replica
            answer, content = await asyncio.shield(self._exchange_late(request, body, delay))
        else:
            answer, content = await self._exchange(request, body)
        if answer is None:
            return None
        if answer.ok and is_write and is_lease:
            line.leader = replica
        if answer.ok and trap and trap.left > 0:
            trap.left, trap.sprung = trap.left - 1, trap.sprung + 1
            return None
        headers = {k: v for k, v in answer.headers.items() if k in ("Content-Type", "Retry-After")}
        return web.Response(status=answer.status, body=content, headers=headers)

    async def _exchange(self, request, body):
        with contextlib.suppress(aiohttp.ClientError, OSError):
            async with self._forward(request, body) as answer:
                return answer, await answer.read()
        return None, b""

    async def _exchange_late(self, request, body, delay):
        await _until(lambda: delay.over)
        answer, content = await self._exchange(request, body)
        delay.status = answer.status if answer else 0
        if answer:
            what = "binds" if request.path.endswith("/binding") else "other writes"
            self.seen[f"late {what} {'stored' if answer.ok else 'refused'}"] += 1
        return answer, content

    async def _watch(self, line, replica, request):
        transport = request.transport
        line.watches[transport] = request.path
        try:
            await _until(lambda: not line.stalls(request.path))
            async with self._forward(request, None) as answer:
                response = web.StreamResponse(status=answer.status)
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await _until(lambda: not line.stalls(request.path))
                    if b'"code":410' in chunk:
                        self._expired(replica, request)
                    await response.write(chunk)
            return response
        finally:
            line.watches.pop(transport, None)

    def _expired(self, replica, request):
        self.seen["watches expired"] += 1
        plural = request.path.rpartition("/")[2]
        if replica.startswith("controllers") and plural in self.gaps:
            self.gaps[plural].append((int(request.query["resourceVersion"]), time.time()))

    def _forward(self, request, body):
        url = URL(self._connection.server + request.raw_path, encoded=True)
        headers = {key: request.headers[key] for key in _HEADERS if key in request.headers}
        return self._session.request(request.method, url, data=body or None, headers=headers)


def _matters(request):
    return not any(minor in request.path for minor in ("/leases", "/events"))


async def _until(reached):
    while not reached():  # noqa: ASYNC110 (another thread sets it)
        await asyncio.sleep(0.05)


def _refusal(status):
    body = {"kind": "Status", "status": "Failure", "code": status}
    body |= {"reason": _REASONS.get(status, ""), "message": f"injected {status}"}
    headers = {"Retry-After": "1"} if status == 429 else {}
    return web.Response(status=status, text=json.dumps(body), headers=headers)
