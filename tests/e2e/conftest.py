"""End-to-end tests share one sandbox with no nodes, and each leaves it empty.

To skip the start-up while developing, keep one running:

    pyroclast sandbox up --dir /tmp/dev --nodes 0
    PYROCLAST_TEST_SANDBOX=/tmp/dev pytest tests/e2e/...
    pyroclast sandbox restart scheduler --dir /tmp/dev    # after changing its code

The tests delete its nodes and queues.
"""

import os
from pathlib import Path

import pytest

from sandbox import launch, programs
from sandbox.folder import Sandbox
from tests.e2e.harness import versions
from tests.e2e.harness.cluster import Cluster


def _options():
    """With all of DRA on. Another version of Kubernetes may not know those gates."""
    if not programs.is_pinned(programs.locate() / "kube-apiserver"):
        return launch.Options(nodes=0)
    gates, apis = versions.DRA_GATES, versions.DRA_APIS
    return launch.Options(nodes=0, feature_gates=gates, runtime_config=apis)


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    if folder := os.environ.get("PYROCLAST_TEST_SANDBOX"):
        running = Sandbox(Path(folder))
        if "apiserver" not in running.running():
            pytest.exit(f"PYROCLAST_TEST_SANDBOX: no sandbox is up in {folder}", 2)
        yield running
        return
    with launch.exit_on_termination():
        started = launch.up(tmp_path_factory.mktemp("sandbox"), _options())
        try:
            yield started
        finally:
            started.down()


@pytest.fixture
def cluster(sandbox):
    """A fresh namespace. The test fails if a process logs a traceback or is denied by RBAC."""
    made = Cluster(sandbox)
    yield made
    made.clean_up()
    if faults := made.logs.faults():
        pytest.fail("a process logged a fault:\n" + "\n".join(faults), pytrace=False)
