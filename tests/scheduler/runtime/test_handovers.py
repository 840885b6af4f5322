import pytest

from pyroclast.api import arrays, names
from pyroclast.api.meta import parse
from pyroclast.api.podgroup import PodGroup
from scheduler.runtime.handovers import LONGEST, Handovers
from tests.controllers import objects
from tests.controllers.array.sweep import part_of


def pod(uid, phase, *, trial="a-0", array="a", throttled=True):
    labels = {arrays.NAME: array, arrays.INDEX: trial[-1]} if array else {}
    labels |= {arrays.HANDS_OVER: "true"} if throttled else {}
    metadata = {"uid": uid, "annotations": {names.GROUP_NAME: trial}} | part_of(trial, labels)
    return objects.pod(phase, node="n", metadata=metadata)


def group(array):
    metadata = part_of(f"{array}-9", {arrays.NAME: array, arrays.INDEX: "9"})
    return parse({"metadata": {"name": "next", "namespace": "ml"} | metadata}, PodGroup)


def end(handovers, uid, now=0, **options):
    return handovers.holds_back(
        pod(uid, "Running", **options), pod(uid, "Succeeded", **options), now
    )


@pytest.fixture
def told():
    return []


@pytest.fixture
def handovers(told):
    return Handovers(
        lambda old, new: told.append((old.metadata.uid, new.status.phase)), lambda _: []
    )


def test_each_new_group_of_the_array_releases_one_whole_trial(handovers, told):
    assert all([end(handovers, "1"), end(handovers, "2", trial="a-1"), end(handovers, "3")])
    assert not handovers.holds_back(None, group("other"), 0)
    assert told == []
    assert not handovers.holds_back(None, group("a"), 0)
    assert told == [("1", "Succeeded"), ("3", "Succeeded")]


def test_an_end_is_told_when_it_is_overdue(handovers, told):
    end(handovers, "1", now=10)
    assert handovers.holds_back(pod("1", "Succeeded"), pod("1", "Succeeded"), 11)
    assert (handovers.release_overdue(11), told) == (10 + LONGEST, [])
    assert (handovers.release_overdue(10 + LONGEST), told) == (None, [("1", "Succeeded")])


def test_an_end_is_told_before_the_pods_deletion(handovers, told):
    end(handovers, "1")
    assert not handovers.holds_back(pod("1", "Succeeded"), None, 0)
    assert told == [("1", "Succeeded")]


def test_other_ends_are_told_at_once(handovers):
    assert not end(handovers, "1", array=None)
    assert not end(handovers, "2", trial="copy-of-0")
    assert not end(handovers, "3", throttled=False)
    in_line = Handovers(None, lambda _: [group("a")] * arrays.FEWEST_WAITING)
    assert not end(in_line, "1")
