import contextlib
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyroclast.api.schedule import ScheduleError, parse_schedule, parse_zone


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


def runs(text, start, count, zone="UTC"):
    schedule, time, found = parse_schedule(text, parse_zone(zone)), at(start), []
    for _ in range(count):
        time = schedule.next_after(time)
        found.append(datetime.fromtimestamp(time, parse_zone(zone)).strftime("%m-%d %H:%M%z"))
    return [each.removesuffix("+0000").removesuffix(" 00:00") for each in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*/20 * * * *", ["06-01 00:20", "06-01 00:40", "06-01 01:00"]),
        ("5/30 1 ? * ?", ["06-01 01:05", "06-01 01:35", "06-02 01:05"]),
        ("0 0 * jul-AUG mon", ["07-06", "07-13", "07-20"]),
        ("0 0 3 * FRI", ["06-03", "06-05", "06-12"]),
        ("0 0 */10 * 5", ["06-05", "06-11", "06-12"]),
        ("0 0 3,* * 5", ["06-05", "06-12", "06-19"]),
        ("0 0 * * 1/2", ["06-03", "06-05", "06-08"]),
        ("@weekly", ["06-07", "06-14", "06-21"]),
        ("@every 1h30m", ["06-01 01:30", "06-01 03:00", "06-01 04:30"]),
    ],
)
def test_syntax(text, expected):
    assert runs(text, "2026-06-01T00:00Z", 3) == expected  # a Monday


@pytest.mark.parametrize(
    "text",
    [
        *("", "* * * *", "0 * * * * *", "60 * * * *", "*/0 * * * *", "5-1 * * * *", ", * * * *"),
        *("0 0 L * *", "0 0 * * 1#2", "0 0 * * 7", "0 0 30 2 *", "0 0 * abc *"),
        *("@often", "@every 5", "@every 0s", "CRON_TZ=UTC 0 0 * * *"),
    ],
)
def test_refused(text):
    with pytest.raises(ScheduleError):
        parse_schedule(text)


@pytest.mark.parametrize("name", ["", "Local", "localtime", "../etc/passwd", "Europe"])
def test_not_a_zone(name):
    with pytest.raises(ScheduleError):
        parse_zone(name)


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-28T12:00Z", ["03-29 03:00+0200", "03-30 02:30+0200"]),
        ("30 2 * * *", "2026-10-24T12:00Z", ["10-25 02:30+0200", "10-26 02:30+0100"]),
        ("30 2 * * *", "2026-10-25T02:10+01:00", ["10-26 02:30+0100", "10-27 02:30+0100"]),
        ("30 * * * *", "2026-10-25T02:00+02:00", ["10-25 02:30+0200", "10-25 02:30+0100"]),
    ],
    ids=["skipped hour", "repeated hour", "from the second pass", "hourly follows real time"],
)
def test_clock_changes(text, start, expected):
    assert runs(text, start, 2, "Europe/Paris") == expected


@settings(deadline=None, derandomize=True)
@given(
    st.sampled_from(["*/25 * * * *", "15,45 2 * * *", "0,1 1-3 * * 0", "@every 47m", "@yearly"]),
    st.sampled_from([at("2026-03-28T20:00Z"), at("2026-10-24T20:00Z")]),
    st.integers(0, 30_000),
    st.integers(-10, 200_000),
)
def test_the_latest_run_is_the_last_that_stepping_reaches(text, day, offset, span):
    schedule = parse_schedule(text, parse_zone("Europe/Paris"))
    since, last = day + offset, None
    while (due := schedule.next_after(last or since)) <= since + span:
        last = due
    assert schedule.latest(since, since + span) == last


@settings(deadline=None, derandomize=True)
@given(st.lists(st.text("0123*?/,-LMON", min_size=1, max_size=4), min_size=5, max_size=5))
def test_any_text_is_a_schedule_or_a_clear_error(fields):
    with contextlib.suppress(ScheduleError):
        assert parse_schedule(" ".join(fields)).next_after(1000) > 1000
