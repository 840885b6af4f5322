"""Cordons and maintenance windows, as people write them in YAML."""

import pytest

from pyroclast.api.cordons import read_gpu_list, write_gpu_list
from pyroclast.api.core import Node
from pyroclast.api.maintenance import MAINTENANCE, MOST_WINDOWS, Window, schedule_of
from pyroclast.api.meta import ObjectMeta

START = 1_800_000_000  # 2027-01-15T08:00:00Z


def schedule(text, now=0):
    return schedule_of(Node(ObjectMeta(annotations={MAINTENANCE: text})), now)


@pytest.mark.parametrize("text", ["a,b", "a, b\n", "a\r\nb", "a b", '["a", "b"]'])
def test_a_list_of_gpus(text):
    assert read_gpu_list(text) == {"a": "", "b": ""}


def test_a_reason_stays_text():
    written = write_gpu_list({"a": "Xid: 79,\nb", "c": ""})
    assert read_gpu_list(written) == {"a": "Xid: 79, b", "c": ""}


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-15T08:00:00Z/4h new firmware",
        " 2027-01-15T09:00+01:00/2027-01-15T12:00:00Z: new firmware\r\n\n",
        str(Window(START, START + 14400, "new\nfirmware")),
    ],
)
def test_a_window(text):
    assert schedule(text) == ([Window(START, START + 14400, "new firmware")], {})
    assert schedule(text, START + 14400) == ([], {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2027-01-15 08:00 for 4h", "write a window as"),
        ("2027-01-15T08:00/4h", "no time zone"),
        ("2027-01-15T08:00Z/4", "not a duration"),
        ("2027-01-15T08:00Z/2027-01-14T08:00Z", "must end after"),
        ("2027-01-15T08:00Z/4h 2027-02-15T08:00Z/4h", "a line of its own"),
        ("0001-01-01T00:00+09:00/4h", "out of range"),
        ("2027-01-15T08:00Z/4h\n" * (MOST_WINDOWS + 1), "at most"),
    ],
)
def test_a_bad_window_says_what_is_wrong(text, cause):
    assert cause in schedule(text).problem
