"""A pending reason is read back from its condition, and only from its own."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from msgspec import structs

from pyroclast.api.podgroup import GroupCondition
from pyroclast.api.references import Holder, Purpose, Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.stored_waits import from_condition, stored_gist, to_condition
from pyroclast.api.waits import Cause, Wait

WAIT = Wait(
    Cause.QUEUE_LIMIT,
    "Queue “équipe” is full. What would help: is only quoted here.",
    advice="raise its limit.",
    queue="team",
    resource="cpu",
    short_by=500,
    nodes=(("are cordoned", 2), ("lack a label", 1)),
    ahead=0,
    held=True,
    start=7200,
    at=60,
)
TRAIN = Ref("Job", "train")
TYPED = Wait(
    Cause.EVICTING,
    "It will preempt Job low, for Job train.",
    remedies=(
        Remedy(Action.UNCORDON, (Ref("Node", "gpu-1"), Ref("Node", "gpu-12")), more=True),
        Remedy(Action.REMOVE_SERVICES, (Ref("Pod", "web", node="cpu-1"), Ref("Pod", queue="q"))),
        Remedy(Action.ASK_LESS, resource="cpu", amount=1500),
    ),
    behind=TRAIN,
    reserved_for=(Holder(TRAIN, Purpose.STARVATION),),
    victims=(Ref("Job", "low"),),
    evicts_at=93,
    underlying=Cause.CLUSTER_FULL,
)
STORED = to_condition(WAIT, 61)


@pytest.mark.parametrize("wait", [WAIT, TYPED, Wait(Cause.IN_LINE, "")])
def test_every_field_comes_back(wait):
    condition = to_condition(wait, 61)
    assert from_condition(condition) == wait
    assert (condition.message, stored_gist(condition)) == (wait.message(), wait.gist)


def test_numpy_numbers_are_stored():
    numbers = {"short_by": np.int64(500), "start": np.float64(7200.5), "held": np.True_}
    assert from_condition(to_condition(replace(WAIT, **numbers), 61)) == WAIT


def test_the_data_repeats_no_text():
    assert not any(word in STORED.transition_id for word in ("full", "raise", "cordoned"))
    data = to_condition(TYPED, 61).transition_id
    assert not any(name in data for name in ("train", "gpu-1", "cpu-1", "web", "low"))


@pytest.mark.parametrize("wait", [WAIT, TYPED])
def test_a_reason_travels_as_json(wait):
    assert msgspec.json.decode(msgspec.json.encode(wait), type=Wait) == wait


def test_a_reason_that_was_stored_without_remedies_still_opens():
    data = (
        '{"gist":"RoomHeld/53463a82","checksum":2051084432,"summary":[0,19],"at'
        '":60,"advice":[103,108],"ahead":2,"holders":[13,18]}'
    )
    message = (
        "Reserved for Job a. It is number 3 in its queue's line. (As of 1970-01"
        "-01T00:01:00Z.) What would help: wait."
    )
    wait = from_condition(GroupCondition("Unschedulable", "True", data, None, "RoomHeld", message))
    assert (wait.summary, wait.advice, wait.ahead) == ("Reserved for Job a.", "wait.", 2)


def edited(**fields):
    return {"transition_id": json.dumps(json.loads(STORED.transition_id) | fields)}


@pytest.mark.parametrize(
    "change",
    [
        {"message": "1/1 tasks in gang unschedulable"},
        {"reason": "NeverFits"},
        {"reason": "Odd"},
        {"transition_id": ""},
        {"transition_id": WAIT.gist},
        {"transition_id": "0b1f6c1e-5c0d-4b57-9d0c-3c5f0e7d9a11"},
        {"transition_id": "[]"},
        {"transition_id": '{"x":' + "[" * 100_000},
        {"transition_id": to_condition(replace(WAIT, summary="Another."), 61).transition_id},
        edited(ahead=7),
        edited(summary="text"),
        edited(at=10**30),
    ],
)
def test_data_that_does_not_belong_is_ignored(change):
    condition = structs.replace(STORED, **change)
    assert from_condition(condition) is None
    assert isinstance(stored_gist(condition), str)


def test_data_out_of_range_keeps_its_gist():
    condition = to_condition(replace(WAIT, ahead=-1), 61)
    assert (from_condition(condition), stored_gist(condition)) == (None, WAIT.gist)
