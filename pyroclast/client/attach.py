"""Runs a command in the pod of an interactive Job, joined to this process's standard streams.

It takes two connections. One sends lines to the pod's main process, which ends the pod when they
stop: see `spec.py`. The other starts the command, so none of its output comes before we listen.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from enum import IntEnum
from urllib.parse import urlencode

import aiohttp
import msgspec

from pyroclast.api.pod import PODS, Pod
from pyroclast.client import terminal
from pyroclast.client.spec import SESSION_PATIENCE
from pyroclast.client.spec_pod import CONTAINER
from pyroclast.kube import calls
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import KubeError, UnreachableError

_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
"""Only the first, of Kubernetes 1.30 and later, can tell a command that its input has ended."""
_Socket = aiohttp.ClientWebSocketResponse


class _Channel(IntEnum):
    """The first byte of each message."""

    INPUT = 0
    OUTPUT = 1
    ERROR = 2
    STATUS = 3
    RESIZE = 4
    CLOSE = 255


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    status: str = ""
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class NotStartedError(KubeError):
    """The container runtime could not start the command."""


async def run_in(connection: Connection, pod: Pod, command: Sequence[str], *, tty: bool) -> int:
    """The command's exit code. Raises `UnreachableError` if the session breaks off."""
    streams = [("stdout", "true"), ("tty" if tty else "stderr", "true")]
    words = [("command", word) for word in command]
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=None, connect=30)) as session,
        _opened(session, connection, pod, "attach", [("stdout", "true")]) as lifeline,
        _opened(session, connection, pod, "exec", streams + words) as socket,
    ):
        resized = asyncio.Event()
        with terminal.raw_mode(resized.set) if tty else contextlib.nullcontext():
            chores = [_report_size(socket, resized)] if tty else []
            chores += [_keep_alive(lifeline), _send_input(socket, tty=tty)]
            tasks = [asyncio.create_task(each) for each in chores]
            deciding = [asyncio.create_task(each) for each in (_relay(socket), _watch(lifeline))]
            try:
                done, _ = await asyncio.wait(deciding, return_when=asyncio.FIRST_COMPLETED)
                return next(each for each in deciding if each in done).result()
            finally:
                for task in (*tasks, *deciding):
                    task.cancel()
                await asyncio.gather(*tasks, *deciding, return_exceptions=True)


@contextlib.asynccontextmanager
async def _opened(
    session: aiohttp.ClientSession,
    connection: Connection,
    pod: Pod,
    verb: str,
    query: list[tuple[str, str]],
) -> AsyncIterator[_Socket]:
    """Only the lifeline is pinged: a command that reads no input would delay the answers."""
    path = calls.path(PODS, pod.metadata.namespace, pod.metadata.name, verb)
    target = f"{path}?{urlencode([('container', CONTAINER), ('stdin', 'true'), *query])}"
    try:
        socket = await session.ws_connect(
            connection.server + target,
            protocols=_PROTOCOLS,
            headers=connection.headers_for(calls.Call("GET", path)),
            ssl=connection.tls,
            server_hostname=connection.server_name,
            proxy=connection.proxy,
            heartbeat=SESSION_PATIENCE * 2 / 3 if verb == "attach" else None,
            timeout=aiohttp.ClientWSTimeout(ws_close=1),
        )
    except aiohttp.WSServerHandshakeError as error:
        need = f"; it needs get and create on pods/{verb}" if error.status == 403 else ""
        raise KubeError(f"the session was refused with HTTP status {error.status}{need}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise UnreachableError(f"no answer from {connection.server}: {error}") from error
    async with socket:
        yield socket


async def _send(socket: _Socket, channel: _Channel, data: bytes) -> None:
    await socket.send_bytes(bytes([channel]) + data)


async def _keep_alive(lifeline: _Socket) -> None:
    while True:
        await _send(lifeline, _Channel.INPUT, b"\n")
        await asyncio.sleep(SESSION_PATIENCE / 6)


async def _watch(lifeline: _Socket) -> int:
    """Raises once the lifeline is gone, after leaving time for the command's own end to arrive."""
    async for _ in lifeline:
        pass
    await asyncio.sleep(2)
    raise UnreachableError("the connection to the session broke")


async def _report_size(socket: _Socket, resized: asyncio.Event) -> None:
    while True:
        resized.clear()
        columns, lines = terminal.size()
        await _send(
            socket, _Channel.RESIZE, msgspec.json.encode({"Width": columns, "Height": lines})
        )
        await resized.wait()


async def _send_input(socket: _Socket, *, tty: bool) -> None:
    await terminal.forward_input(lambda data: _send(socket, _Channel.INPUT, data))
    if socket.protocol == _PROTOCOLS[0]:
        await _send(socket, _Channel.CLOSE, bytes([_Channel.INPUT]))
    elif not tty:
        text = b"Warning: before Kubernetes 1.30, a command is not told that its input has ended\n"
        await terminal.write(text, error=True)


async def _relay(socket: _Socket) -> int:
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY or len(message.data) < 2:
            continue
        channel, data = message.data[0], message.data[1:]
        if channel == _Channel.STATUS:
            return _exit_code(msgspec.json.decode(data, type=_Status))
        if channel in (_Channel.OUTPUT, _Channel.ERROR):
            await terminal.write(data, error=channel == _Channel.ERROR)
    raise UnreachableError("the connection to the session broke")


def _exit_code(status: _Status) -> int:
    if status.status == "Success":
        return 0
    for cause in status.details.causes:
        if cause.reason == "ExitCode" and cause.message.isdecimal():
            return int(cause.message)
    raise NotStartedError(status.message)
