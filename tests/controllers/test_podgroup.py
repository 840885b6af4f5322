import pytest

from controllers.podgroup.plan import can_wait, plan, true_phase
from tests.controllers.objects import group, pod

WAITING = pod()
BOUND = pod(node="n")
RUNNING = pod("Running", node="n")
LEAVING = pod("Running", node="n", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
SUCCEEDED = pod("Succeeded", node="n")
FAILED = pod("Failed", node="n")
REFUSED = pod("Failed", node="n", reason="OutOfcpu")

CASES = {
    "new": (group(), [WAITING], "Pending"),
    "admitted-without-pods": (group(Admitted=True), [], "Inqueue"),
    "empty-minimum-is-not-done": (group(min_member=0, Admitted=True), [], "Inqueue"),
    "admitted-by-volcano": (group("Inqueue"), [], "Inqueue"),
    "admission-withdrawn": (group("Inqueue", Admitted=False), [WAITING], "Pending"),
    "a-bound-pod-bars-pending": (group("Running", Admitted=False), [BOUND], "Inqueue"),
    "bound-is-enough": (group(), [BOUND, BOUND], "Running"),
    "leaving-and-succeeded-count": (group(Unschedulable=True), [LEAVING, SUCCEEDED], "Running"),
    "failed-does-not": (group("Running"), [RUNNING, FAILED], "Inqueue"),
    "broken": (group("Running", Unschedulable=True), [RUNNING, WAITING], "Unknown"),
    "all-finished": (group("Running"), [SUCCEEDED, FAILED], "Completed"),
    "refused-is-not-finished": (group("Running", Admitted=True), [REFUSED] * 2, "Inqueue"),
    "too-few-finished": (group("Running"), [SUCCEEDED], "Pending"),
    "a-finished-pod-is-deleted": (group("Completed", Admitted=True), [SUCCEEDED], "Completed"),
    "all-finished-pods-are-deleted": (group("Completed", Admitted=True), [], "Completed"),
    "its-owner-starts-again": (group("Completed", Admitted=True), [WAITING], "Inqueue"),
    "it-must-be-admitted-again": (group("Completed", Admitted=False), [WAITING], "Pending"),
    "completed-is-not-final": (group("Completed", 1), [SUCCEEDED, WAITING], "Running"),
}


@pytest.mark.parametrize(("subject", "pods", "phase"), CASES.values(), ids=CASES)
def test_the_phase(subject, pods, phase):
    assert true_phase(subject, pods) == phase


@pytest.mark.parametrize(
    ("change", "pods", "waits"),
    [
        ({"phase": "Inqueue"}, [], False),
        ({"phase": "Inqueue"}, [SUCCEEDED, WAITING], False),
        ({"phase": "Inqueue"}, [BOUND, WAITING], True),
        ({"phase": "Running"}, [BOUND, BOUND], True),
        ({"phase": "Unknown", "running": 1}, [RUNNING, WAITING], False),
        ({"running": 1}, [RUNNING], True),
    ],
)
def test_a_write_that_pods_wait_for_is_never_held_back(change, pods, waits):
    assert can_wait(change, pods) == waits


def test_a_quick_group_still_shows_each_phase():
    subject, seen = group(""), []
    while change := plan(subject, [SUCCEEDED, FAILED]):
        seen.append(change)
        for name, value in change.items():
            setattr(subject.status, name, value)
    first = {"phase": "Inqueue", "succeeded": 1, "failed": 1}
    assert seen == [first, {"phase": "Running"}, {"phase": "Completed"}]


@pytest.mark.parametrize(
    ("subject", "pods", "more_pods", "phase"),
    [
        pytest.param(group("Running"), [SUCCEEDED] * 2, True, "Running", id="between-waves"),
        pytest.param(group(Admitted=True), [FAILED] * 2, True, "Inqueue", id="before-a-retry"),
        pytest.param(group("Completed"), [SUCCEEDED] * 2, True, "Running", id="too-soon"),
        pytest.param(group("Running"), [], False, "Completed", id="its-pods-went-first"),
        pytest.param(group("Running"), [RUNNING] * 2, False, "Running", id="its-pods-go-last"),
    ],
)
def test_the_pods_owner_decides_when_the_group_is_completed(subject, pods, more_pods, phase):
    assert true_phase(subject, pods, more_pods) == phase
