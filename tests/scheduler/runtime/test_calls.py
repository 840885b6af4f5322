"""Whatever a server does, a plugin gets a reply that names nothing of the URL."""

import asyncio

import pytest

from scheduler.engine.calls import LONGEST_REPLY, Call
from scheduler.runtime.calls import Sender

OK = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.mark.parametrize(
    ("answer", "body", "error", "silent"),
    [
        (OK + b"{}", b"{}", "", False),
        (b"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n", b"", "answered with status 302", False),
        (OK + b" " * (LONGEST_REPLY + 1), b"", "answered with more than 10 MiB", False),
        (b"SSH-2.0\r\n\r\n", b"", "did not answer in HTTP", False),
        (b"", b"", "cannot be reached", True),
        (None, b"", "did not answer within 0.05 s", True),
    ],
    ids=["fine", "redirect", "too long", "not HTTP", "hangs up", "hangs"],
)
def test_replies(answer, body, error, silent):
    async def serve(reader, writer):
        await reader.readuntil(b"{}")
        if answer is None:
            await reader.read()
        writer.write(answer or b"")
        writer.close()

    async def call():
        async with await asyncio.start_server(serve, "127.0.0.1") as server, Sender(None) as sender:
            url = f"http://user:secret@127.0.0.1:{server.sockets[0].getsockname()[1]}/verb"
            return await sender.send(Call(url, 0.05 if answer is None else 30, b"{}"))

    reply = asyncio.run(call())
    assert (reply.body, reply.error, reply.silent) == (body, error, silent)
