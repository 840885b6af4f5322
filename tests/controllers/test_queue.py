import pytest

from controllers.queue.plan import CLOSED_BY_PARENT, Observed, Plan, plan
from pyroclast.api.meta import parse
from pyroclast.api.queue import Queue
from tests.controllers.objects import command

MARK, UNMARK = {CLOSED_BY_PARENT: "true"}, {CLOSED_BY_PARENT: None}


def queue(state="Open", *, name="q", parent="p", marked=False, **counts):
    metadata = {"name": name, "annotations": MARK if marked else {}}
    status = {"state": state} | counts
    return parse({"metadata": metadata, "spec": {"parent": parent}, "status": status}, Queue)


CASES = {
    "at-rest": (queue(), "Open", None, None, {}),
    "close": (queue(), "Open", "CloseQueue", "Closed", {}),
    "last-group-gone": (queue("Closing"), "Open", None, "Closed", {}),
    "open": (queue("Closing"), "Open", "OpenQueue", "Open", {}),
    "parent-closes": (queue(), "Closing", None, "Closed", MARK),
    "crash-after-marking": (queue(marked=True), "Closed", None, "Closed", {}),
    "closed-before-its-parent": (queue("Closed"), "Closed", None, None, {}),
    "and-stays-so": (queue("Closed"), "Open", None, None, {}),
    "parent-reopens": (queue("Closed", marked=True), "Open", None, "Open", {}),
    "then-the-mark-goes": (queue(marked=True), "Open", None, None, UNMARK),
    "closed-for-itself-too": (queue("Closed", marked=True), "Closed", "CloseQueue", None, UNMARK),
}


@pytest.mark.parametrize(
    ("subject", "above", "action", "state", "marks"), CASES.values(), ids=CASES
)
def test_the_state(subject, above, action, state, marks):
    steps = plan(Observed(subject, queue(above), {}, action and command(action)))
    assert steps == Plan(marks, {"state": state} if state else {}, "", {})


def test_a_queue_with_any_group_is_only_closing():
    steps = plan(Observed(queue(running=1), queue(), {"Completed": 1}, command("CloseQueue")))
    assert steps.status == {"state": "Closing", "running": 0, "completed": 1}


@pytest.mark.parametrize(("name", "spec"), [("q", {"parent": "root"}), ("root", {})])
def test_a_new_queue_opens_under_root(name, spec):
    steps = plan(Observed(queue("", name=name, parent=""), None, {}))
    assert (steps.status, steps.spec) == ({"state": "Open"}, spec)


@pytest.mark.parametrize(
    ("subject", "parent", "action", "why"),
    [
        (queue(name="root"), None, "CloseQueue", "root queue cannot"),
        (queue("Closed"), queue("Closing"), "OpenQueue", "parent p is closed"),
        (queue(), queue(), "AbortJob", "takes only"),
    ],
)
def test_a_refused_command_changes_nothing(subject, parent, action, why):
    steps = plan(Observed(subject, parent, {}, command(action)))
    assert why in steps.refusal
    assert not steps.status
