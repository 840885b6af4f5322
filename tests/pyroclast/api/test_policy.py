from fractions import Fraction

import pytest

from pyroclast.api import policy
from pyroclast.api.duration import (
    DurationError,
    parse_duration,
    parse_length,
    short_duration,
    short_length,
)
from pyroclast.api.gpu_models import is_model
from pyroclast.api.meta import parse
from pyroclast.api.name_lists import read_names, write_names
from pyroclast.api.policy_edits import Edit, edited
from pyroclast.api.policy_rows import figure, rows_in_force
from pyroclast.api.queue import Queue


@pytest.mark.parametrize(
    "text", ["H100=4,A10=0.5", " H100 = 4 , A10=.5, ", "H100=4\nA10=0.5\n", "H100=4,\r\nA10=0.50"]
)
def test_a_quota_reads_the_same_however_it_is_typed(text):
    found, problems = policy.read_policy({policy.GPU_QUOTA: text})
    assert (found.gpu_quota, problems) == ({"H100": 4, "A10": Fraction(1, 2)}, ())


def test_one_bad_setting_leaves_the_others():
    found, problems = policy.read_policy({policy.PER_USER: "x", policy.MAX_RUN_TIME: "1d12h"})
    assert found.max_run_time == 36 * 3600
    assert [each.key for each in problems] == [policy.PER_USER]


@pytest.mark.parametrize(
    ("gpu_type", "model", "matches"),
    [
        ("NVIDIA-A10", "a10", True),
        ("A10", "NVIDIA A10", True),
        ("NVIDIA A100-SXM4-80GB", "A10", False),
        ("NVIDIA A100-SXM4-80GB", "A100-80GB", True),
        ("NVIDIA A100-SXM4-40GB", "A100-80GB", False),
    ],
)
def test_a_model_matches_whole_words(gpu_type, model, matches):
    assert is_model(gpu_type, model) == matches


def test_any_name_survives_a_list():
    names = ["a", "CN=ml,OU=labs", 'say "x"', "zoë@example.com"]
    assert read_names(write_names(names)) == names


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (600, "10m"), (3600, "1h"), (3605, "1h5s"), (4200, "1h10m")]
)
def test_short_durations(seconds, text):
    assert short_duration(seconds) == text


@pytest.mark.parametrize(
    ("key", "stored", "edit", "text", "result"),
    [
        (policy.GPU_QUOTA, "H100=4,A10=2", Edit.MERGE, "h100=8", "h100=8,A10=2"),
        (policy.GPU_QUOTA, "H100=4,A10=2", Edit.MERGE, "A10=none", "H100=4"),
        (policy.GPU_QUOTA, "H100=4", Edit.MERGE, "H100=none", None),
        (policy.ALLOWED_USERS, "a", Edit.ADD, "b,a", "a,b"),
        (policy.ALLOWED_USERS, "a", Edit.REMOVE, "a", ""),
        (policy.MAX_RUN_TIME, "junk", Edit.REPLACE, "7d", "7d"),
        (policy.MAX_RUN_TIME, "7d", Edit.REPLACE, "none", None),
        (policy.MAX_PRIORITY, "low", Edit.REPLACE, "None", None),
        (policy.GPU_QUOTA, "H100=4", Edit.MERGE, "NVIDIA-H100=2", "NVIDIA-H100=2"),
    ],
)
def test_an_edit_keeps_what_it_does_not_name(key, stored, edit, text, result):
    assert edited(key, stored, edit, text) == result


def test_the_shortest_limit_and_the_nearest_preemption_rule_are_in_force():
    def queue(name, parent, settings, **use):
        metadata = {"name": name, "annotations": settings}
        return parse({"metadata": metadata, "spec": {"parent": parent}, "status": use}, Queue)

    above = {policy.MAX_RUN_TIME: "1h", policy.PREEMPTIBLE: "true", policy.GPU_QUOTA: "H100=4"}
    below = {policy.MAX_RUN_TIME: "2h", policy.PREEMPTIBLE: "false"}
    queues = {
        "team": queue("team", "org", below),
        "org": queue("org", "", above, use={"gpus": {"H100": 2.5}}),
    }
    found = policy.in_force([each.policy for each in queues.values()])
    assert (found.max_run_time, found.preemptible) == (3600, False)
    assert [(row.brief, row.queue) for row in rows_in_force(queues, "team")] == [
        ("max-run-time=2h", "team"),
        ("preemptible=false", "team"),
        ("H100=2.5/4", "org"),
        ("max-run-time=1h", "org"),
    ]


@pytest.mark.parametrize(
    ("key", "edit", "text", "message"),
    [
        (
            policy.GPU_QUOTA,
            Edit.MERGE,
            "H10=none",
            "no limit on 'H10' to remove; did you mean H100",
        ),
        (policy.GPU_QUOTA, Edit.MERGE, "H100=4 A10=2", "needs a comma"),
        (policy.PER_USER, Edit.MERGE, "memory=64", "64 is in bytes"),
        (policy.MAX_RUN_TIME, Edit.REPLACE, "1dx", "'1dx' is not a duration, such as .* 2d"),
        (policy.MAX_RUN_TIME, Edit.REPLACE, "1d-1h", "not a duration"),
        (policy.MAX_RUN_TIME, Edit.REPLACE, "1 30m", "not a duration"),
        (policy.ALLOWED_USERS, Edit.REPLACE, "[ada, bob]", "not a YAML list"),
        (policy.ALLOWED_GROUPS, Edit.REPLACE, "- a\n- b\n", "not a YAML list"),
        (policy.ALLOWED_USERS, Edit.ADD, "*", "no wildcards"),
    ],
)
def test_a_value_that_would_not_do_what_it_seems_to_is_refused(key, edit, text, message):
    with pytest.raises(ValueError, match=message):
        edited(key, "H100=4" if key == policy.GPU_QUOTA else None, edit, text)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("7d", "7d"), ("168h", "7d"), ("1.5d", "36h"), ("2d 12h", "2d12h"), ("1 h 30 m", "1h30m")],
)
def test_a_time_limit_is_read_and_shown_with_days(typed, shown):
    assert short_length(parse_length(typed)) == shown


def test_days_where_volcano_cannot_read_them_get_their_hours():
    with pytest.raises(DurationError, match="write hours: 48h"):
        parse_duration("2d")


def test_memory_is_shown_in_the_unit_that_was_typed():
    assert [figure("memory", n) for n in (64e9, 64 * 2**30, 0)] == ["64G", "64Gi", "0"]
