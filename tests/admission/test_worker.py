"""A hook that waits for a look-up holds up no other request."""

import asyncio
import threading

import aiohttp
import pytest

from admission.app import create_app
from admission.review import Context
from admission.settings import Settings
from admission.worker import _Server
from tests.admission.reviews import Facts
from tests.e2e.harness.builders import job, task

REVIEW = {"request": {"uid": "1", "namespace": "team", "object": job("j", task("a"))}}


class SlowFacts(Facts):
    def __init__(self):
        super().__init__()
        self.asked, self.answer = threading.Event(), threading.Event()

    def queues(self, *, exact):
        self.asked.set()
        assert self.answer.wait(30)
        return super().queues(exact=exact)


async def allowed(session, url):
    async with session.post(url, json=REVIEW) as reply:
        return (await reply.json())["response"]["allowed"]


@pytest.mark.parametrize("path", ["/jobs/validate", "//jobs/validate"])
async def test_a_hook_without_lookups_is_answered_while_every_thread_waits(path):
    facts = SlowFacts()
    server = _Server(create_app(Context(Settings(), facts)), threads=1)
    listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1")
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    async with listener, aiohttp.ClientSession() as session:
        validated = asyncio.create_task(allowed(session, url + path))
        assert await asyncio.to_thread(facts.asked.wait, 30)
        assert await allowed(session, f"{url}/jobs/mutate")
        assert not validated.done()
        facts.answer.set()
        assert await validated
