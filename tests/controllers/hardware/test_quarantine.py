"""The rule that tells bad hardware from broken work."""

from itertools import count

import pytest

from controllers.hardware import plan
from controllers.hardware.evidence import Success
from controllers.hardware.settings import Rule, RuleError, read_rule
from controllers.hardware.suspicion import Record, Suspect
from pyroclast.api.cordons import QUARANTINED, QUARANTINED_GPUS
from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.node_failures import FAILURES, Failure, digest, read_failures, write_failures
from sandbox.nodes import builder

NOW = 1_800_000_000
SERIAL = count()


def failed(work, place="a0", job=None, ago=10):
    """A place is a node's letter, and then the numbers of its GPUs."""
    serial = str(next(SERIAL))
    return place[0], Failure(NOW - ago, serial, job or serial, work, gpus(place))


def succeeded(work, place, ago=5):
    return Success(NOW - ago, work, place[0], gpus(place))


def gpus(place):
    return tuple(digest(builder.card_id(place[0], index)) for index in place[1:])


def three(place="a0", **options):
    return [failed(work, place, **options) for work in "xyz"]


def sweep(*places):
    return [failed("sweep", place) for place in places]


GPU, NODE = Suspect(["GPU-a-0"], 3), Suspect([], 3)
STORIES = {
    "three users on one GPU": (three(), GPU),
    "three users on different GPUs": ([failed("x"), failed("y", "a1"), failed("z", "a1")], NODE),
    "on all of its GPUs": (three("a01"), NODE),
    "without GPUs": (three("a"), NODE),
    "too few": (three()[1:], None),
    "too long ago": (three(ago=4000), None),
    "one Job again and again": ([failed("x", job="j") for _ in range(9)], None),
    "a sweep that was packed onto one GPU": (sweep(*["a0"] * 20), None),
    "a sweep that fails everywhere": (sweep(*["a0", "a1", "b0"] * 9), None),
    "a sweep that works elsewhere": ([*sweep("a0", "a0", "a0"), succeeded("sweep", "b0")], GPU),
    "a sweep that mostly fails elsewhere too": (
        [*sweep("a0", "a0", "a0", "b0", "b1"), succeeded("sweep", "b0")],
        None,
    ),
    "a broken sweep, and other work succeeds": ([*sweep(*["a0"] * 9), succeeded("x", "b0")], None),
    "three Jobs whose retries fail too": ([*three(), *three("b0")], None),
    "something has succeeded there since": ([*three(), succeeded("w", "a0")], None),
    "something succeeded there before": ([*three(), succeeded("w", "a0", ago=20)], GPU),
    "its neighbour is sound": ([*three(), succeeded("w", "a1")], GPU),
}


@pytest.mark.parametrize(("story", "expected"), STORIES.values(), ids=STORIES)
def test_what_is_suspected(story, expected):
    record = Record()
    for each in story:
        if isinstance(each, Success):
            record.add_success(each)
        else:
            record.set_failures(each[0], [*record.failures.get(each[0], ()), each[1]])
    assert record.suspect("a", ["GPU-a-0", "GPU-a-1"], Rule(), NOW) == expected


def node(name, annotations=None):
    return parse(builder.node(name, cards=2, annotations=annotations), Node)


@pytest.mark.parametrize(
    ("size", "quarantined", "suspect", "allowed"),
    [
        (1, 0, NODE, False),
        (1, 0, GPU, True),
        (4, 0, NODE, True),
        (4, 1, GPU, False),
        (100, 4, NODE, True),
        (100, 5, NODE, False),
    ],
)
def test_only_a_small_share_of_the_cluster_is_quarantined(size, quarantined, suspect, allowed):
    others = [node(f"n{n}", {QUARANTINED: ""} if n < quarantined else {}) for n in range(size - 1)]
    steps = plan.quarantine(node("a"), suspect, [node("a"), *others], Rule(), NOW)
    assert bool(steps.annotations) == allowed
    assert steps.reason == ("Quarantined" if allowed else "QuarantineWithheld")


def test_released_hardware_is_not_quarantined_again_for_the_same_failures():
    before = node("a", {FAILURES: write_failures([each for _, each in three()])})
    written = plan.quarantine(before, GPU, [before, node("b")], Rule(), NOW).annotations
    assert written[QUARANTINED_GPUS].startswith("GPU-a-0: 3 different Jobs failed on it within 1 h")
    record = Record()
    record.set_failures("a", read_failures(node("a", {FAILURES: written[FAILURES]}), NOW))
    assert len(record.failures["a"]) == 3
    assert record.suspect("a", ["GPU-a-0", "GPU-a-1"], Rule(), NOW) is None


def test_the_rule_is_off_unless_it_is_enabled():
    assert read_rule("") is read_rule("enabled: false") is None
    assert read_rule("{enabled: true, jobs: 5, within: 2h, maxPercent: 10}") == Rule(5, 7200, 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jobs: 3", "enabled"),
        ("{enabled: true, job: 3}", "did you mean jobs"),
        ("{enabled: true, jobs: 1}", "jobs"),
        ("{enabled: true, within: 48h}", "within"),
        ("{enabled: true, within: soon}", "within"),
        ("{enabled: true, maxPercent: 100}", "maxPercent"),
    ],
)
def test_a_bad_rule_names_its_field(text, message):
    with pytest.raises(RuleError, match=message):
        read_rule(text)
