"""The asyncio client, and tasks that end with the test."""

import asyncio

import pytest

from pyroclast.kube.client import Client


@pytest.fixture
async def client(cluster):
    async with Client(cluster.client.connection) as opened:
        yield opened


@pytest.fixture
async def spawn(client):
    """Runs a coroutine until the test ends. It depends on `client` so as to end first."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
