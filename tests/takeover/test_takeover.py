"""From Volcano to Pyroclast, back, and over again. Work from each turn lives through the next."""

import pytest

from sandbox import volcano
from tests.e2e.harness.cluster import Cluster
from tests.takeover.handover import check_work_carries_on


def test_preflight_finds_nothing_in_volcano_as_it_is_shipped(stage):
    done = Cluster(stage.sandbox).pyroclast("preflight")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("switch", ["take_over", "switch_back", "take_over"])  # noqa: PT014
def test_work_carries_on(stage, switch):
    leaving = volcano.SCHEDULER if switch == "take_over" else "scheduler"
    assert leaving in stage.sandbox.running(), "an earlier turn failed"
    check_work_carries_on(stage, switch)
