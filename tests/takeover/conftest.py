"""These tests need a real Volcano: `PYROCLAST_VOLCANO=FOLDER make test-takeover`."""

import os
from pathlib import Path

import pytest

from sandbox import launch
from tests.takeover.stage import Stage

pytest.register_assert_rewrite("tests.takeover.handover")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """A cluster that Volcano runs."""
    if not (folder := os.environ.get("PYROCLAST_VOLCANO")):
        pytest.exit(
            "Set PYROCLAST_VOLCANO to a folder with Volcano; see docs/contributing/testing.md",
            2,
        )
    with launch.exit_on_termination():
        sandbox = launch.up(tmp_path_factory.mktemp("sandbox"), launch.Options(nodes=0, bare=True))
        try:
            made = Stage(sandbox, Path(folder), tmp_path_factory.mktemp("checkout"))
            made.start_volcano()
            yield made
        finally:
            sandbox.down()
