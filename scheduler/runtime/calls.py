"""Sends plugins' calls. A slow server holds up only the calls that go to it."""

import asyncio
import base64
from collections import defaultdict
from typing import Self

import aiohttp
from yarl import URL

from pyroclast.kube import calls as kube_calls
from pyroclast.kube.client import Client
from pyroclast.kube.errors import KubeError
from scheduler.engine.calls import LONGEST_REPLY, Call, Reply

_AT_ONCE = 16
"""Calls to one server. A call's time begins when it is sent."""


class Sender:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._session: aiohttp.ClientSession | None = None
        self._slots = defaultdict[object, asyncio.Semaphore](lambda: asyncio.Semaphore(_AT_ONCE))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._session:
            await self._session.close()

    async def send(self, call: Call) -> Reply:
        try:
            url = URL(call.url)
            async with self._slots[url.host, url.port], asyncio.timeout(call.timeout):
                return await (self._to_server(url, call) if url.host else self._to_api(call))
        except TimeoutError:
            return Reply(error=f"did not answer within {call.timeout:g} s", silent=True)
        except aiohttp.ClientSSLError:
            return Reply(error="has no certificate that can be trusted")
        except aiohttp.ClientConnectionError:
            return Reply(error="cannot be reached", silent=True)
        except KubeError as error:
            return Reply(error=f"failed: {error}")
        except ValueError:
            return Reply(error="has an address that is not a URL")
        except aiohttp.ClientError:
            return Reply(error="did not answer in HTTP")

    async def _to_api(self, call: Call) -> Reply:
        return Reply(await self._client.send(kube_calls.Call("GET", call.url)))

    async def _to_server(self, url: URL, call: Call) -> Reply:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        async with self._session.request(
            "POST" if call.body else "GET",
            url.with_user(None),
            data=call.body,
            headers=_headers(url, call),
            ssl=call.verify_tls,
            allow_redirects=False,
        ) as response:
            if response.status != 200:
                return Reply(error=f"answered with status {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > LONGEST_REPLY:
                    return Reply(error=f"answered with more than {LONGEST_REPLY >> 20} MiB")
            return Reply(bytes(body))


def _headers(url: URL, call: Call) -> dict[str, str]:
    """aiohttp would send a URL's password in Latin-1, while servers expect UTF-8."""
    headers = {"Content-Type": "application/json"} if call.body else {}
    if url.user or url.password:
        credentials = f"{url.user or ''}:{url.password or ''}".encode()
        headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    return headers
