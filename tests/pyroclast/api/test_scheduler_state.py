"""The state ConfigMap keeps the format that earlier releases wrote."""

import pytest

from pyroclast.api import scheduler_state as state
from pyroclast.api.core import Data

RELEASED = {
    "claims": '{"default/high": {"purpose": "eviction", "nodes": {"node-0": ["GPU-node-0-0"]}}}',
    "evictions": '{"default/high": {"uid": "uid-10", "victims": ["uid-4"]}}',
    "shares": '{"default": {"memory": 0, "cpu": 1000, "volcano.sh/vgpu-memory": 900}}',
    "configuration": '{"text": "actions: allocate\\n"}',
    "fairshare": '{"default": {"at": 1800000000.0, "average": {}, "holding": {"cpu": 1000}}}',
}
ENTRIES = {
    state.RESERVATIONS: {
        "default/high": state.StoredReservation("eviction", {"node-0": ["GPU-node-0-0"]})
    },
    state.EVICTIONS: {"default/high": state.StoredEviction("uid-10", ["uid-4"])},
    state.SHARES: {"default": {"memory": 0, "cpu": 1000, "volcano.sh/vgpu-memory": 900}},
    state.CONFIGURATION: {state.CONFIGURATION_TEXT: "actions: allocate\n"},
}


def test_a_released_config_map_opens_whole():
    records = state.decode_records(Data(data=RELEASED))
    assert state.config_map_name("volcano") == "volcano-scheduler-state"
    assert {table: table.read(records) for table in ENTRIES} == ENTRIES
    assert state.encode_records(records) == RELEASED


@pytest.mark.parametrize("table", ENTRIES, ids=lambda table: table.key)
def test_each_record_is_written_as_it_was(table):
    assert state.encode_records(table.record(ENTRIES[table])) == {table.key: RELEASED[table.key]}


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("", []),
        ("[]", []),
        pytest.param("[" * 100_000, [], id="deep"),
        ('{"a": 1, "b": {"purpose": "repair", "more": 1}}', ["b"]),
    ],
)
def test_what_cannot_be_read_is_left_out(text, kept):
    records = state.decode_records(Data(data=RELEASED | {"claims": text}))
    assert list(state.RESERVATIONS.read(records)) == kept
    assert state.EVICTIONS.read(records) == ENTRIES[state.EVICTIONS]


def test_a_missing_config_map_is_empty():
    assert state.SHARES.read(state.decode_records(None)) == {}
