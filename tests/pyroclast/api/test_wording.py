"""Amounts and remedies in words."""

import pytest

from pyroclast.api import wording
from pyroclast.api.references import Ref, named
from pyroclast.api.remedies import Action, Remedy, advice_for


@pytest.mark.parametrize(
    ("resource", "value", "words"),
    [
        ("cpu", 1000, "1 CPU"),
        ("requests.cpu", 250, "0.25 CPUs"),
        ("cpu", -500, "no CPUs"),
        ("memory", 3 * 2**29, "1.5 GiB of memory"),
        ("memory", 10**9, "953.67 MiB of memory"),
        ("nvidia.com/gpumem", 16385, "16385 MiB of GPU memory"),
        ("nvidia.com/gpu", 2, "2 GPUs"),
        ("running jobs", 1, "1 running job"),
        ("example.com/fpga", 3, "3 example.com/fpga"),
    ],
)
def test_amounts(resource, value, words):
    assert wording.amount(resource, value) == words


def test_ordinals():
    said = [wording.ordinal(number) for number in (1, 2, 3, 7, 11, 13, 21, 112)]
    assert said == ["1st", "2nd", "3rd", "7th", "11th", "13th", "21st", "112th"]


def test_periods_are_rounded_up():
    said = [wording.period(seconds) for seconds in (0.2, 33, 121, 3600, 12000)]
    assert said == ["1 s", "33 s", "3 min", "1 h", "3 h 20 min"]


def test_objects_are_listed_by_node():
    refs = [Ref("Job", "a", node="x"), Ref("Job", "b", node="x"), Ref("Pod", node="y")]
    assert named(refs) == "Jobs a and b on node x, and a pod of another namespace on node y"


@pytest.mark.parametrize("action", Action)
def test_every_action_has_words(action):
    objects = Ref("Taint", "t"), Ref("Queue", "q"), Ref("Node", "n")
    words = advice_for((Remedy(action, objects, resource="cpu", amount=2000),))
    assert words.endswith(".")
    assert not any(mark in words for mark in ("{", "  ", " ."))
