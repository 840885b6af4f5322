import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pyroclast.api.core import NODES
from pyroclast.client import Client
from tests.cli.invoke import invoke
from tests.e2e.cli import kubelet_logs


@pytest.fixture
def kubeconfig(cluster, tmp_path, monkeypatch):
    """The sandbox's kubeconfig, with the test's namespace in its context."""
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    for each in config["contexts"]:
        each["context"]["namespace"] = cluster.namespace
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(path))
    return path


@pytest.fixture
def call(kubeconfig):
    """Run a command line in this process. It must succeed unless `check` is false."""

    def run(line, *, check=True, **streams):
        result = invoke(*shlex.split(line), **streams)
        assert result.code == 0 or not check, result
        return result

    return run


@pytest.fixture
def background():
    """Start a call in a thread. Printing is redirected for the whole process, so one at a time."""
    pool = ThreadPoolExecutor(1)
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def kubelet(cluster, tmp_path):
    with kubelet_logs.serve(tmp_path) as server:
        host, port = server.server_address
        status = {
            "addresses": [{"type": "InternalIP", "address": host}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        cluster.client.patch(NODES, cluster.add_node(cpu=8), {"status": status}, sub="status")
        yield server


@pytest.fixture
def client(kubeconfig):
    with Client() as made:
        yield made
