import time

import pytest

from cli.common import CliError
from cli.times import read_length, read_time, with_zone
from pyroclast.api.meta import rfc3339

NOW = 1_800_000_000.5  # 2027-01-15 09:00 in Berlin


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now", "2027-01-15T08:00:00Z"),
        ("+2h", "2027-01-15T10:00:00Z"),
        ("+1d12h", "2027-01-16T20:00:00Z"),
        ("2027-02-05T08:00:00Z", "2027-02-05T08:00:00Z"),
        ("2027-02-05t08:00:00-05:00", "2027-02-05T13:00:00Z"),
        ("2027-02-05 08:00", "2027-02-05T07:00:00Z"),
        (" 2027-07-05  8:00 ", "2027-07-05T06:00:00Z"),
        ("2027-02-05 08:00 UTC", "2027-02-05T08:00:00Z"),
        ("2027-02-05 08:00 +0200", "2027-02-05T06:00:00Z"),
        ("2027-02-05 08:00:00 CET", "2027-02-05T07:00:00Z"),
        ("2027-02-05", "2027-02-04T23:00:00Z"),
        ("22:00", "2027-01-15T21:00:00Z"),
        ("8:00", "2027-01-16T07:00:00Z"),
    ],
)
def test_a_time(text, expected):
    assert rfc3339(read_time("--at", text, NOW)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("05/01/2027", "is not a time"),
        ("2027-02-05 08:00 PST", "is not a time"),
        ("+2", "is not a duration"),
        ("2027-10-31 02:30", "the clocks change"),
        ("2027-03-28 02:30", "the clocks change"),
        ("9999-12-31 23:00Z", "out of range"),
    ],
)
def test_an_unclear_time_is_refused(text, message):
    with pytest.raises(CliError, match=f"--at: .*{message}"):
        read_time("--at", text, NOW)


def test_lengths_and_the_echo():
    assert [read_length("--for", text) for text in ("4h", "1h 30m", "2d")] == [14400, 5400, 172800]
    with pytest.raises(CliError, match="at least one second"):
        read_length("--for", "-4h")
    assert with_zone(NOW) == "2027-01-15 09:00:00 CET"
