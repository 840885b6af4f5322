"""How long a standby waits, with the default settings and a real Lease.

The electors' clock moves only while the standby pauses, so a slow machine adds nothing.
"""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from pyroclast.kube import lease
from pyroclast.kube.client import Client
from pyroclast.kube.lease import Elector, LeaseTimes

LOOK = 0.25
"""The standby's longest pause."""


class Clock:
    def __init__(self):
        self.now = 0.0
        self.plans = []
        """Pairs of a time and what happens then, in order."""

    async def sleep(self, seconds):
        end = self.now + seconds
        while self.plans and self.plans[0][0] <= end:
            self.now, action = self.plans.pop(0)
            await action()
        self.now = end
        await asyncio.sleep(0)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    patient = SimpleNamespace(sleep=clock.sleep, timeout=lambda _: contextlib.nullcontext())
    monkeypatch.setattr(lease, "asyncio", patient)
    monkeypatch.setattr(lease, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
async def pair(cluster, clock):
    async with Client(cluster.client.connection) as client:
        leader, standby = (Elector(client, cluster.namespace, "a", LeaseTimes()) for _ in range(2))
        await leader.acquire()
        yield leader, standby


async def test_a_dead_leader_is_replaced_one_lease_after_its_last_renewal(clock, pair):
    leader, standby = pair
    clock.plans = [(2.1, leader.acquire), (4.2, leader.acquire)]

    await standby.acquire()

    assert 15 <= clock.now - 4.2 <= 15 + LOOK
    assert (standby.found_loose_ends, leader.leading()) == (True, False)


@pytest.mark.parametrize("loose_ends", [False, True])
async def test_a_leader_that_exits_is_replaced_at_the_next_look(clock, pair, loose_ends):
    leader, standby = pair
    clock.plans = [(1.1, lambda: leader.release(loose_ends=loose_ends))]

    await standby.acquire()

    assert 0 <= clock.now - 1.1 <= LOOK
    assert standby.found_loose_ends == loose_ends
