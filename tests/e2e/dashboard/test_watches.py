"""The state of a watch, by which the dashboard judges whether its copy is current."""

import asyncio

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube.informer import Informer
from tests.e2e.harness.builders import pod_group
from tests.e2e.harness.proxy import proxied_client
from tests.e2e.harness.waiting import soon


async def test_a_silent_watch_is_stale_until_it_has_what_it_missed(cluster):
    async with proxied_client(cluster.sandbox) as (client, proxy):
        informer = Informer(client, POD_GROUPS, cluster.namespace, stalled_after=2)
        informer.list_after_failure = True
        running = asyncio.create_task(informer.run())
        await informer.synced.wait()
        assert informer.stale_for() is None

        proxy.silence()
        missed = cluster.create(pod_group("missed"))
        ages = []
        informer.subscribe(lambda *_: ages.append(informer.stale_for()))
        proxy.reopen()
        await soon(lambda: informer.stale_for() is None and informer.get(missed.key))
        running.cancel()
    assert ages[0] is not None
