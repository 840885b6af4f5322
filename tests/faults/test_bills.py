"""The bill that the soak works out from a history, and what it excuses in the record."""

from collections import Counter

import pytest

from tests.faults import bills
from tests.faults.objects import ADA, GPUS, claim, claimant, gone, group, history, job

ROW = "q", "ada", "faults", "A100", "gpuHours"
STARTED = claimant(0)
STARTED["status"]["startTime"] = "1970-01-01T00:00:10Z"


def test_the_true_bill_counts_a_claimed_gpu_from_the_pods_start_to_its_deletion():
    story = history(GPUS, group("g", notes=ADA), claim(0, "a"), 10, STARTED, 90, gone(STARTED))

    assert bills.true_bill(story, now=500)[ROW] == 90


@pytest.mark.parametrize(
    ("read", "refused_at", "lost"),
    [
        pytest.param(6, 100, 90, id="allocated and cleared in the gap"),
        pytest.param(7, 100, 0, id="allocated before it"),
        pytest.param(6, 50, 0, id="cleared after it"),
    ],
)
def test_a_claims_gpu_may_be_missing_only_if_no_trace_of_it_was_left(read, refused_at, lost):
    story = history(
        GPUS, group("g", notes=ADA), claim(0, "a"), STARTED, 100, gone(STARTED), claim(0)
    )

    assert bills.lost_with_claims(story, [(read, refused_at)])[ROW] == lost


@pytest.mark.parametrize(
    ("read", "refused_at", "lost"),
    [
        pytest.param(9, 100, 30, id="deleted in the gap"),
        pytest.param(9, 80, 0, id="deleted after it"),
        pytest.param(11, 200, 0, id="deleted before it"),
    ],
)
def test_only_the_gaps_part_of_a_pod_that_went_unseen_may_be_missing(read, refused_at, lost):
    before = GPUS, group("g", notes=ADA), claim(0, "a"), STARTED
    story = history(*before, 70, job(), 30, gone(STARTED), 10, job())

    assert bills.lost_with_pods(story, [(read, refused_at)])[ROW] == lost


@pytest.mark.parametrize(
    ("recorded", "untraceable", "wrong"),
    [
        pytest.param({ROW: 995}, {}, False, id="within 1%"),
        pytest.param({ROW: 980}, {}, True, id="too little"),
        pytest.param({ROW: 980}, {ROW: 20}, False, id="less by what cannot be traced"),
        pytest.param({ROW: 1020}, {ROW: 20}, True, id="too much"),
        pytest.param({("q", "bob", *ROW[2:]): 1000}, {}, True, id="the wrong user"),
    ],
)
def test_a_bill(recorded, untraceable, wrong):
    compared = bills.Comparison(Counter({ROW: 1000}), Counter(recorded), Counter(untraceable))

    assert bool(compared.violations) == wrong


def test_the_cpu_of_a_pod_whose_claim_left_no_trace_may_be_billed_under_no_model():
    true = Counter({(*ROW[:-1], "cpuHours"): 100})
    moved = bills.unlisted(true)

    assert bills.Comparison(true, moved, true, moved).violations == []
    assert bills.Comparison(true, moved + moved, true, moved).violations
