"""Durations in Go's notation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroclast.api.duration import DurationError, format_duration, parse_duration, parse_time_limit

SECONDS = {"0": 0, "90s": 90, "1h30m": 5400, "1.5h": 5400, ".5s": 0.5, "1m5ms": 60.005, "-2m": -120}


@pytest.mark.parametrize("text", SECONDS)
def test_durations_read_as_in_go(text):
    assert parse_duration(text) == pytest.approx(SECONDS[text])


@pytest.mark.parametrize("text", ["", "5", "1d", "s", "1 s", "1h-5m", "5S", "1s\n", "9999999h"])
def test_other_text_is_refused(text):
    with pytest.raises(DurationError):
        parse_duration(text)


def test_durations_print_as_in_go():
    assert [format_duration(each) for each in (-1, 45, 120, 3605)] == [
        "0s",
        "45s",
        "2m0s",
        "1h0m5s",
    ]


@given(st.integers(0, 10**9))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


TIME_LIMITS = {"90": 5400, "30:05": 1805, "4:00:01": 14401, "48:00:00": 172800, "1-00:00:07": 86407}
TIME_LIMITS |= {"2-3": 183600, "1-1:30": 91800, "4h": 14400, " 2d ": 172800, "1d 12h": 129600}


@pytest.mark.parametrize("text", TIME_LIMITS)
def test_a_time_limit_reads_as_in_slurm_or_with_units(text):
    assert parse_time_limit(text) == TIME_LIMITS[text]


@pytest.mark.parametrize("text", ["", "1.5", "1:2:3:4", "1-", "4:", "-5", "UNLIMITED"])
def test_another_time_limit_is_refused_with_examples(text):
    with pytest.raises(DurationError, match="4:00:00"):
        parse_time_limit(text)
