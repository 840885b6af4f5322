import random

import pytest

from pyroclast.api import arrays
from pyroclast.api.array_record import RECORD_KEY, ArrayRecord, read_record, write_record
from pyroclast.api.job import Job, JobSpec, JobState, JobStatus, Task
from pyroclast.api.meta import ObjectMeta


def array(text, phase="", record=None, running=0, retry=None):
    annotations = {arrays.ARRAY: text} | ({arrays.RETRY: retry} if retry else {})
    held = {RECORD_KEY: write_record(record)} if record else {}
    status = JobStatus(JobState(phase), running=running, controlled_resources=held)
    return Job(ObjectMeta("sweep", annotations=annotations), status=status)


@pytest.mark.parametrize(
    ("text", "indexes", "limit"),
    [
        ("0-3", [0, 1, 2, 3], None),
        ("7", [7], None),
        ("5-7,1,3%2", [1, 3, 5, 6, 7], 2),
        ("0-15:4", [0, 4, 8, 12], None),
        (" 1, 3 - 4 % 8\n", [1, 3, 4], 8),
        ("001-003", [1, 2, 3], None),
        ("0-4:2,1-3:2,3", [0, 1, 2, 3, 4], None),
    ],
)
def test_slurms_syntax(text, indexes, limit):
    parsed = arrays.parse(text)
    assert (list(parsed.indexes), parsed.limit) == (indexes, limit)
    assert [parsed.indexes[at] for at in range(len(indexes))] == indexes
    assert [each for each in range(20) if each in parsed.indexes] == indexes
    assert list(map(parsed.indexes.position, indexes)) == list(range(len(indexes)))
    assert arrays.parse(str(parsed.indexes)).indexes == parsed.indexes


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "an index is missing"),
        ("1,,2", "an index is missing"),
        ("-1", "'-1' is not an index"),
        ("0..9", "'0..9' is not an index"),
        ("9-0", "runs backwards; write 0-9"),
        ("0-9:0", "must be at least 1"),
        ("0-9%0", "% must be followed"),
        ("0-9%2,11", "% must be followed"),
        ("0-100000", "has 100001 trials; the limit is 100000"),
        ("0-" + "9" * 5000, "too large"),
        ("1," * 20000, "40000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_say_what_is_wrong(text, fault):
    with pytest.raises(arrays.ArrayError, match=fault):
        arrays.parse(text)


def test_the_longest_name_leaves_room_for_the_last_pod():
    spec = JobSpec(tasks=[Task("a", 1), Task("worker", 11)])
    longest = arrays.longest_name(arrays.parse("0-199").indexes, spec)
    assert len(arrays.trial_name("x" * longest, 199) + "-worker-10") == 63


def test_progress():
    assert str(arrays.progress(array("0-199%8"))) == "0/200 done"
    assert arrays.progress(array("nonsense")).total == 0
    record = ArrayRecord("10-17,20-30:10", ended=0b1000011111, failed=0b1000000110)
    found = arrays.progress(array("0", "Running", record, running=3))
    assert (str(found), found.waiting) == ("3/10 done, 3 running, 3 failed", 1)
    assert str(found.failed_indexes) == "11-12,30"
    assert found.failed_indexes.brief(1) == "11-12 and 1 more"
    stopped = arrays.progress(array("0", "Terminated", record))
    assert (stopped.waiting, stopped.cancelled) == (0, 4)


def test_a_retry_hides_the_old_ending_until_it_is_carried_out():
    record = ArrayRecord("0-1", ended=0b11, failed=0b10)
    failed, asked = array("0-1", "Failed", record), array("0-1", "Failed", record, retry="1")
    patch = {"metadata": {"annotations": {arrays.RETRY: "1"}}}
    assert arrays.retry_patch(failed) == arrays.retry_patch(asked) == patch
    assert arrays.has_ended(failed)
    assert not arrays.has_ended(asked)
    assert (arrays.progress(asked).waiting, arrays.progress(asked).failed) == (1, 0)
    record.retry = 1
    assert arrays.has_ended(array("0-1", "Failed", record, retry="1"))


def test_a_job_that_began_as_an_ordinary_one_stays_so():
    assert arrays.is_array(array("0-1"))
    assert not arrays.is_array(array("0-1", "Running"))


def test_the_largest_record_is_small():
    failed = random.Random(1).getrandbits(100_000)
    record = ArrayRecord("0-99999", active=failed >> 1, ended=2**100_000 - 1, failed=failed)
    assert len(write_record(record)) < 35_000
    assert read_record(array("0", "Running", record).status) == record


@pytest.mark.parametrize("text", ["", "[]", '{"indexes":"0","ended":"AAAA"}'])
def test_an_unreadable_record_is_none(text):
    assert read_record(JobStatus(controlled_resources={RECORD_KEY: text})) is None
