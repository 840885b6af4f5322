"""The scheduler's checkpoint, when others write to its ConfigMap too."""

from types import SimpleNamespace

import pytest

from pyroclast.kube.client import Client
from scheduler.runtime.store import Store


async def loaded(client, cluster):
    options = SimpleNamespace(lease_namespace=cluster.namespace, scheduler_names=["volcano"])
    store = Store(SimpleNamespace(client=client, options=options))
    await store.load()
    return store


async def write(store, **records):
    store.put(records)
    await store.flush()


async def test_a_former_leaders_late_write_does_not_overwrite_its_successors(client, cluster):
    async with Client(cluster.client.connection) as formers_client:
        former = await loaded(formers_client, cluster)
        await write(former, state={"version": 1})
        await write(await loaded(client, cluster), state={"version": 3})

        left_in_time = iter([True])

        def may_write():
            if next(left_in_time, False):
                return True
            raise InterruptedError  # the process exits, as it has lost its lease

        formers_client.may_write = may_write
        with pytest.raises(InterruptedError):
            await write(former, state={"version": 2})

    assert (await loaded(client, cluster)).records == {"state": {"version": 3}}


async def test_the_leader_writes_on_after_another_writer_and_keeps_that_record(client, cluster):
    leader = await loaded(client, cluster)
    await write(leader, state={"version": 1})
    await write(await loaded(client, cluster), request={"asked": True})

    await write(leader, state={"version": 2})

    stored = (await loaded(client, cluster)).records
    assert stored == {"state": {"version": 2}, "request": {"asked": True}}
