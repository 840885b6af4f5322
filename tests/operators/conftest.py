"""Other projects' own programs against Pyroclast. See docs/contributing/testing.md.

Each operator runs as a pod on the real node, under its own RBAC. That node is cordoned except in
tests that run a framework; the others add simulated nodes. `PYROCLAST_TEST_SANDBOX` may name a
sandbox that was started with `--real-node`.
"""

import os
from pathlib import Path

import pytest

from sandbox import launch
from sandbox.folder import Sandbox
from tests.node.steps import real_node
from tests.operators.cluster import OperatorCluster


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    if folder := os.environ.get("PYROCLAST_TEST_SANDBOX"):
        yield Sandbox(Path(folder))
        return
    options = launch.Options(nodes=0, real_node=True)
    with real_node(tmp_path_factory.mktemp("node"), options) as installation:
        yield installation.sandbox


@pytest.fixture
def cluster(sandbox):
    """A fresh namespace. The test fails if a process logs a traceback or is denied by RBAC."""
    made = OperatorCluster(sandbox)
    yield made
    made.clean_up()
    assert made.logs.faults() == []
