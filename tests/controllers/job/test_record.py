import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controllers.job.record import RECORD_KEY, Mark, Record, Slot, Timer, read_record, write_record
from pyroclast.api.job import JobStatus

SLOTS = st.builds(Slot, st.sampled_from(["a", "b-1", ""]), st.integers(0, 25))
TIMERS = st.builds(Timer, st.sampled_from(["", "AbortJob"]), st.sampled_from([1.5, 2.0]))
RECORDS = st.builds(
    Record,
    st.dictionaries(SLOTS, st.sampled_from(Mark)),
    st.dictionaries(SLOTS, st.integers(0, 7)),
    st.dictionaries(st.tuples(SLOTS, st.sampled_from(["PodFailed", "BackOff"])), TIMERS),
    st.text(max_size=3),
    st.booleans(),
    st.booleans(),
    st.text(max_size=3),
)


def stored(text, version=0):
    return JobStatus(version=version, controlled_resources={RECORD_KEY: text})


@given(RECORDS)
@settings(deadline=None, derandomize=True, database=None)
def test_a_record_reads_back(record):
    assert read_record(stored(write_record(record, 3), 3)) == record


def test_a_large_jobs_record_is_small():
    slots = [Slot("worker", ordinal) for ordinal in range(2000)]
    record = Record(dict.fromkeys(slots, Mark.LIVE))
    assert write_record(record, 0) == '{"pods":{"worker":"2000L"}}'
    record.marks |= dict.fromkeys(slots[::2], Mark.SUCCEEDED)
    record.timers = {(slot, "PodEvicted"): Timer("RestartJob", 5.0) for slot in slots}
    assert len(write_record(record, 0)) < 2200


@pytest.mark.parametrize(
    "text", ["", "[]", '{"pods":{"a":"2X"}}', '{"pods":{"a":"2000000000L"}}', '{"version":1}']
)
def test_a_broken_or_outdated_record_counts_as_none(text):
    assert read_record(stored(text)) is None
