"""The client against the API server's documented ways of saying no."""

import contextlib

import pytest
import yaml

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.client import Client
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ApiError, ConflictError, ReplacedError
from tests.e2e.harness.builders import pod, pod_group
from tests.faults.proxy import Line, Proxy, Trap


@pytest.fixture
def behind_proxy(cluster):
    """A connection, and the list of traps on its way."""
    with contextlib.closing(Proxy(cluster.client.connection)) as proxy:
        line = Line()
        yield Connection(cluster.sandbox.kubeconfig, master=proxy.listen(line, "")), line.traps


async def test_a_conflict_that_no_precondition_explains_leaves_the_write_undone(
    cluster, behind_proxy
):
    connection, traps = behind_proxy
    stored = cluster.create({"metadata": {"name": "a"}}, CONFIG_MAPS)
    traps.append(Trap(409, left=3))
    async with Client(connection) as client:
        for write in (client.delete(CONFIG_MAPS, stored), client.patch(CONFIG_MAPS, stored, {})):
            with pytest.raises(ApiError) as refusal:
                await write
            assert not isinstance(refusal.value, ConflictError)
        with pytest.raises(ConflictError):
            await client.patch(CONFIG_MAPS, stored, {}, unchanged=True)


@pytest.mark.parametrize(
    ("resource", "body"), [(PODS, pod("a", schedulerName="other")), (POD_GROUPS, pod_group("a"))]
)
def test_a_replaced_object_is_told_from_such_a_conflict(cluster, resource, body):
    first = cluster.create(body)
    cluster.client.delete(resource, first)
    cluster.create(body)

    assert not cluster.client.delete(resource, first)
    with pytest.raises(ReplacedError):
        cluster.client.patch(resource, first, {"metadata": {"labels": {"a": "b"}}})


async def test_a_write_is_sent_again_after_retry_after(cluster, behind_proxy):
    connection, traps = behind_proxy
    traps.append(Trap(429, left=1))
    async with Client(connection) as client:
        await client.create(
            CONFIG_MAPS, {"metadata": {"namespace": cluster.namespace, "name": "a"}}
        )
    assert (traps[0].sprung, cluster.get(CONFIG_MAPS, "a").metadata.name) == (1, "a")


async def test_a_replaced_token_file_is_read_when_the_old_token_is_refused(cluster, tmp_path):
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    token, token_file = config["users"][0]["user"]["token"], tmp_path / "token"
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    token_file.write_text("expired")
    first, second, unlucky = (Connection(tmp_path / "config") for _ in range(3))

    with pytest.raises(ApiError, match="Unauthorized"):
        BlockingClient(unlucky).list(PODS, cluster.namespace)
    token_file.write_text(token)
    assert BlockingClient(first).list(PODS, cluster.namespace) == []
    async with Client(second) as client:
        assert await client.list(PODS, cluster.namespace) == []
