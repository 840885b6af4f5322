"""The lists, the queue tree, the reasons and the history."""

import pytest

from dashboard import history
from dashboard.pages import overview, queues, why
from dashboard.pages.work import Search, listing
from pyroclast.api.meta import parse
from pyroclast.api.podgroup import GroupCondition
from pyroclast.api.queue import Queue
from pyroclast.api.stored_waits import to_condition
from pyroclast.api.waits import Cause, Wait
from tests.dashboard.made import node, pod, work

ROWS = [
    work("train-a", phase="Running", queue="vision", created=1),
    work("train-b", queue="speech", created=3, reason="QueueLimit"),
    work("serve", namespace="web", queue="vision", created=2),
]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({}, ["train-b", "serve", "train-a"]),
        ({"sort": "name", "reverse": True}, ["train-b", "train-a", "serve"]),
        ({"q": " TRAIN  vision"}, ["train-a"]),
        ({"q": "web/se"}, ["serve"]),
        ({"q": ".*"}, []),
        ({"phase": "Pending", "queue": "vision"}, ["serve"]),
        ({"reason": "QueueLimit"}, ["train-b"]),
    ],
)
def test_search_filters_and_order(search, expected):
    found = listing(ROWS, Search(**search))
    assert [row.name for row in found["items"]] == expected
    assert found["choices"]["queue"] == [("speech", 1), ("vision", 2)]


@pytest.mark.parametrize(("asked", "page", "size"), [(-1, 1, 50), (2, 2, 50), (99, 3, 1)])
def test_pages(asked, page, size):
    found = listing([work(f"{number:03}") for number in range(101)], Search(page=asked))
    assert (found["page"], found["pages"], len(found["items"])) == (page, 3, size)
    assert found["items"][0].name == f"{(page - 1) * 50:03}"


def queue(name, used=None, **spec):
    status = {"allocated": used, "running": 1}
    return parse({"metadata": {"name": name}, "spec": spec, "status": status}, Queue)


def test_the_tree_keeps_orphans_and_loops():
    parents = {"a": "z", "z": "", "root": "", "lost": "gone", "x": "y", "y": "x"}
    tree = queues.tree([queue(name, parent=parent) for name, parent in parents.items()], {})
    outline = [" " * each["depth"] + each["name"] for each in tree]
    assert outline == ["root", " z", "  a", "lost", "x", " y"]
    assert [each["running"] for each in tree] == [3, 2, 1, 1, 2, 1]


@pytest.mark.parametrize(
    ("shares", "deserved", "borrowed"),
    [({}, 4000, 2000), ({"q": {"cpu": 7000}}, 7000, 0), ({"q": {}}, None, 0)],
)
def test_the_schedulers_share_outranks_the_stated_one(shares, deserved, borrowed):
    used = {"cpu": 6, "pods": 3}
    stored = queue("q", used, deserved={"cpu": 4}, capability={"cpu": 8, "memory": "lots"})
    (entry,) = queues.tree([stored], shares)
    bar = {"used": 6000, "deserved": deserved, "capability": 8000, "borrowed": borrowed}
    assert entry["bars"] == {"cpu": bar}


def test_a_stored_reason_is_shown_in_parts_without_its_old_place_or_a_past_start():
    wait = Wait(Cause.NEVER_FITS, "Too big.", advice="Ask for less.", ahead=2, start=90, at=60)
    assert why.stored(to_condition(wait, 60), now=100) == {
        "source": "stored",
        "reason": "NeverFits",
        "standing": True,
        "explanation": "Too big.",
        "advice": "Ask for less.",
        "asOf": "1970-01-01T00:01:00Z",
    }


def test_another_schedulers_message_stays_whole():
    condition = GroupCondition(reason="Odd", message="1/1 tasks in gang unschedulable")
    assert why.stored(condition, 0)["explanation"] == "1/1 tasks in gang unschedulable"


def test_the_commonest_reason_comes_first():
    groups = [work("g", reason=each) for each in ("NeverFits", "InLine", "InLine", "")]
    assert overview.reasons(groups) == [
        {"reason": "InLine", "count": 2, "standing": False},
        {"reason": "NeverFits", "count": 1, "standing": True},
    ]


def test_a_point_holds_only_what_its_viewer_may_list():
    pods = [pod("mine", cpu=1), pod("theirs", cpu=8, namespace="web")]
    sample = history.sample(0, {"": ROWS}, {"": pods}, [node()])
    whole = overview.point(sample, "", pods=True, nodes=True)
    assert whole["groups"] == {"waiting": 2, "running": 1}
    assert (whole["use"]["cpu"], whole["capacity"]["cpu"]) == (9000, 32000)
    own = overview.point(sample, "ns", pods=True, nodes=False)
    assert own["groups"] == {"waiting": 1, "running": 1}
    assert (own["use"]["cpu"], own["capacity"]) == (1000, None)
    assert overview.point(sample, "ns", pods=False, nodes=False)["use"] is None


def test_an_unwatched_namespace_is_a_gap_and_an_idle_one_is_empty():
    assert history.figures(history.sample(0, {"ns": []}, {}, None).groups, "web") is None
    assert history.figures(history.sample(0, {"": ROWS}, {}, None).groups, "idle") == {}


def test_each_span_keeps_a_bounded_number_of_points():
    past, day = history.History(), 24 * 3600
    for at in range(0, 2 * day, 5):
        past.add(history.Sample(at, {}, {}, None))
    for span, seconds in {"15m": 900, "2h": 7200, "24h": day}.items():
        samples = past.samples(span, 2 * day)
        assert (len(samples), samples[0].at) == (180, 2 * day - seconds)
