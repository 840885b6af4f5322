"""Which of a PodGroup's conditions are held back while pods are being started."""

import pytest

from pyroclast.api.podgroup import GroupCondition, Verdict
from scheduler.engine.decisions import GroupStatus
from scheduler.runtime.conditions import can_wait, group_conditions

WAITED = [GroupCondition(Verdict.UNSCHEDULABLE, "True")]


@pytest.mark.parametrize(
    ("stored", "placed", "waits"),
    [
        pytest.param([], True, True, id="placed at once"),
        pytest.param(WAITED, True, False, id="placed after a wait"),
        pytest.param([], False, False, id="only admitted"),
    ],
)
def test_only_a_placed_gang_that_is_not_shown_as_unschedulable_is_written_late(
    stored, placed, waits
):
    status = GroupStatus(
        admitted=True,
        ready=placed,
        scheduled=False,
        ready_attempt="",
        wait=None,
        undecided=False,
        waiting=[],
        nominated={},
    )
    changed = [each for each in group_conditions(stored, status, 0) if each not in stored]

    assert changed
    assert can_wait(changed, status) == waits
