"""Real autoscalers with their kwok providers. See docs/contributing/testing.md."""

import socket

import pytest

from sandbox import launch
from tests.autoscalers.cluster_autoscaler import ClusterAutoscaler
from tests.autoscalers.karpenter import Karpenter
from tests.e2e import conftest as e2e

cluster = e2e.cluster


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        pytest.exit("Karpenter listens on every address, so use `make test-autoscalers`", 2)
    with launch.exit_on_termination():
        started = launch.up(tmp_path_factory.mktemp("sandbox"), launch.Options(nodes=0))
        try:
            yield started
        finally:
            started.down()


@pytest.fixture(params=[ClusterAutoscaler, Karpenter])
def pool(request, cluster, tmp_path):
    """An empty pool of nodes with 32 CPUs and 8 GPUs. The test starts its autoscaler."""
    return request.param(cluster, tmp_path)
