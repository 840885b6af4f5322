"""What people type after a flag gives a usable value, or an error that names the flag."""

import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cli.common import CliError
from cli.times import read_length, read_time
from pyroclast.api.schedule import ScheduleError, parse_schedule
from pyroclast.client import options
from pyroclast.client.errors import InvalidError
from pyroclast.process.options import split_address
from tests.fuzz.strategies import damaged, examples, parsed

NOW = 1_790_000_000
FLAGS = {
    "memory": (lambda text: options.mebibytes("memory", text), "16G", "1.5 GiB"),
    "cpu": (options.millicores, "0.5", "500m"),
    "time": (options.seconds, "1-12:00:00", "1d 12h", "90"),
    "--for": (lambda text: read_length("--for", text), "2d", "1h30m"),
    "--at": (lambda text: read_time("--at", text, NOW), "+2h", "8:00", "2027-01-05 08:00 +01:00"),
}


@pytest.mark.parametrize("flag", FLAGS)
@examples(40)
@given(data=st.data())
def test_an_amount_is_above_zero_or_refused_by_name(flag, data):
    read, *samples = FLAGS[flag]
    try:
        assert 0 < read(data.draw(damaged(*samples))) < math.inf
    except (InvalidError, CliError) as error:
        assert flag in str(error)[:20]  # noqa: PT017 (success is as good)
        assert len(str(error)) < 500  # noqa: PT017


@examples(40)
@given(damaged("*/15 2-4 1,15 JAN-mar ?", "0 0 * * MON/2", "@every 1h30m", "@daily"))
def test_a_schedule_is_refused_or_comes_due(text):
    if schedule := parsed(parse_schedule, ScheduleError, text):
        assert schedule.next_after(NOW) > NOW


@examples(40)
@given(damaged(":8080", "[::1]:443"))
@example(":" + "9" * 5000)
def test_an_address_is_refused_or_has_a_port(text):
    try:
        assert 0 <= split_address(text)[1] < 2**16
    except ValueError as error:
        assert "is not an address" in str(error)  # noqa: PT017 (success is as good)
