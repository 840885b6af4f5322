"""Joins loopback ports to the same ports in a network namespace, so one kubeconfig serves both.

Usage: `python -m sandbox.real.relay NAMESPACE_FILE PORT...`
"""

import asyncio
import contextlib
import ctypes
import sys
from pathlib import Path

from sandbox.ports import HOST


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        inner = await asyncio.open_connection(*writer.get_extra_info("sockname"))
        await asyncio.gather(_copy(reader, inner[1]), _copy(inner[0], writer))


async def _serve(namespace: Path, ports: list[int]) -> None:
    """A socket stays in the namespace where it was made, so listen first and then move."""
    servers = [await asyncio.start_server(_relay, HOST, p, start_serving=False) for p in ports]
    with namespace.open() as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")
    await asyncio.gather(*(server.serve_forever() for server in servers))


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1]), [int(port) for port in sys.argv[2:]]))
