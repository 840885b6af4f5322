"""Informers against the real API server."""

import dataclasses
from typing import Literal

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube import calls
from pyroclast.kube.informer import Informer
from tests.e2e.harness.builders import pod_group
from tests.e2e.harness.proxy import proxied_client
from tests.e2e.harness.waiting import soon


def make(cluster, name, **data):
    metadata = {"name": name, "labels": {"watched": "yes"}}
    return cluster.create({"metadata": metadata, "data": data}, CONFIG_MAPS)


def change(cluster, target, **data):
    return cluster.client.patch(CONFIG_MAPS, target, {"data": data})


class Watched:
    """An informer, with what its handler was told as `(name, old value, new value)`."""

    def __init__(self, cluster, client, resource=CONFIG_MAPS, **options):
        self.informer = Informer(
            client, resource, cluster.namespace, labelSelector="watched=yes", **options
        )
        self.told = []
        self.informer.subscribe(self._note)

    async def start(self, spawn):
        self.task = spawn(self.informer.run())
        await self.informer.synced.wait()
        return self

    def _note(self, old, new):
        values = (each and each.data.get("v") for each in (old, new))
        self.told.append(((old or new).metadata.name, *values))


async def test_it_lists_in_pages_then_follows_changes(cluster, client, spawn, monkeypatch):
    monkeypatch.setattr(calls, "PAGE_SIZE", 2)
    a, b, *_ = [make(cluster, name, v="1") for name in "abcde"]
    pages = client.pages(CONFIG_MAPS, cluster.namespace, labelSelector="watched=yes")
    assert [len(page.items) async for page in pages][:3] == [2, 2, 1]
    watched = await Watched(cluster, client).start(spawn)
    by_value = watched.informer.index(lambda each: each.data["v"])

    change(cluster, a, v="2")
    cluster.client.delete(CONFIG_MAPS, b)

    listed = [(name, None, "1") for name in "abcde"]
    await soon(lambda: watched.told, [*listed, ("a", "1", "2"), ("b", "1", None)])
    assert [[each.metadata.name for each in by_value[v]] for v in "12"] == [["c", "d", "e"], ["a"]]


async def test_bookmarks_move_an_idle_watch_forward(cluster, client, spawn):
    watched = await Watched(cluster, client, stalled_after=5).start(spawn)

    elsewhere = cluster.create({"metadata": {"name": "unwatched"}}, CONFIG_MAPS)

    version = int(elsewhere.metadata.resource_version)
    await soon(lambda: int(watched.informer._version) >= version)
    assert watched.told == []


async def test_expired_history_is_made_good_by_a_new_list(cluster, client, spawn):
    _, changed, gone, replaced = [cluster.create(pod_group(name, 1)) for name in "abcd"]
    informer = Informer(client, POD_GROUPS, cluster.namespace)
    running = spawn(informer.run())
    await informer.synced.wait()
    running.cancel()
    cluster.client.patch(POD_GROUPS, changed, {"spec": {"minMember": 2}})
    for each in (gone, replaced):
        cluster.client.delete(POD_GROUPS, each)
    cluster.create(pod_group("d", 9))
    told = []

    def note(old, new):
        sizes = [each and each.spec.min_member for each in (old, new)]
        if sizes[0] != sizes[1]:
            told.append(((old or new).metadata.name, *sizes))

    informer.subscribe(note)
    told.clear()

    informer._version = "1"  # from before the kind existed, so the server answers 410
    spawn(informer.run())

    await soon(lambda: told, [("c", 1, None), ("b", 1, 2), ("d", 1, None), ("d", None, 9)])


async def test_a_stalled_watch_is_replaced(cluster, spawn):
    async with proxied_client(cluster.sandbox) as (client, proxy):
        watched = await Watched(cluster, client, stalled_after=1).start(spawn)
        make(cluster, "before", v="1")
        await soon(lambda: watched.told)

        proxy.silence()
        make(cluster, "during", v="1")
        proxy.reopen()

        await soon(lambda: watched.told, [("before", None, "1"), ("during", None, "1")])
        watched.task.cancel()


async def test_a_remembered_write_is_never_undone_by_the_watch(cluster, client, spawn):
    target = make(cluster, "a", v="1")
    watched = await Watched(cluster, client).start(spawn)

    older = change(cluster, target, v="2")  # blocking calls, so the watch cannot get in first
    watched.informer.remember(change(cluster, target, v="3"))
    watched.informer.remember(older)
    change(cluster, target, v="4")

    await soon(lambda: watched.told, [("a", None, "1"), ("a", "1", "3"), ("a", "3", "4")])


async def test_a_write_remembered_during_a_new_list_outlives_it(
    cluster, client, spawn, monkeypatch
):
    target = make(cluster, "a", v="1")
    watched = await Watched(cluster, client).start(spawn)
    watched.task.cancel()
    real_pages = client.pages

    async def overtaken_pages(*where, **query):
        async for page in real_pages(*where, **query):
            watched.informer.remember(change(cluster, target, v="2"))
            yield page

    monkeypatch.setattr(client, "pages", overtaken_pages)
    await watched.informer._list()

    assert watched.told == [("a", None, "1"), ("a", "1", "2")]


class OnlyV(Object):
    data: dict[Literal["v"], str] = {}


async def test_an_unreadable_object_spoils_only_itself(cluster, client, spawn):
    make(cluster, "bad", other="1")
    turned = make(cluster, "turned", v="1")
    watched = Watched(cluster, client, Resource("v1", "ConfigMap", "configmaps", OnlyV))
    unreadable = []
    watched.informer.on_unreadable = lambda about, _: unreadable.append(about.metadata.name)
    watched.informer.subscribe(lambda old, new: 1 / 0)
    await watched.start(spawn)

    change(cluster, turned, v="2", other="1")
    cluster.client.delete(CONFIG_MAPS, turned)
    make(cluster, "good", v="1")

    expected = [("turned", None, "1"), ("turned", "1", None), ("good", None, "1")]
    await soon(lambda: watched.told, expected)
    assert unreadable[:2] == ["bad", "turned"]


async def test_it_falls_back_to_a_version_that_the_server_has(cluster, client, spawn, caplog):
    too_new = dataclasses.replace(CONFIG_MAPS, api_version="v3", older_versions=("v2", "v1"))
    a = make(cluster, "a", v="1")
    watched = await Watched(cluster, client, too_new).start(spawn)

    change(cluster, a, v="2")

    await soon(lambda: watched.told, [("a", None, "1"), ("a", "1", "2")])
    assert "watch failed" not in caplog.text
