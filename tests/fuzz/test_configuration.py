"""A damaged file is refused with its line or used, and no argument gets a file refused."""

import contextlib
from unittest import mock

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.config.arguments import Arguments
from scheduler.config.assembly import assemble
from scheduler.config.parsing import default_text
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.devices.vgpu.settings import DeviceConfigError, read_device_config
from scheduler.plugins import catalogue
from tests.fuzz.strategies import ANY_VALUE, damaged
from tests.scheduler.world import World

DEVICES = """nvidia:
  resourceCountName: volcano.sh/vgpu-number
  gpuMemoryFactor: 4
  knownMigGeometries:
  - models: [A30]
    allowedGeometries:
    - {group: group1, geometries: [{name: 1g.6gb, memory: 6144, count: 4}]}
"""


def with_arguments(owner, arguments):
    entry = {"name": owner, "arguments": arguments}
    place = (
        {"configurations": [entry]} if owner == "allocate" else {"tiers": [{"plugins": [entry]}]}
    )
    return yaml.safe_dump({"actions": "enqueue, allocate", **place})


def arguments_of(owner):
    """The names that it reads, so that a new argument is fuzzed from its first day."""
    with mock.patch.object(Arguments, "read", autospec=True, side_effect=Arguments.read) as read:
        assemble(with_arguments(owner, {}))
    return sorted({call.args[1] for call in read.mock_calls if call.args[0]._owner == owner})


def works(reviewed):
    """Its scheduler runs a pod, or says why not."""
    assert not reviewed.having(Effect.REFUSED)
    world = World(reviewed.text)
    world.node(cards=1)
    world.job("one", cpu=1)
    world.run(1)
    return world.jobs["one"].started or world.wait("one")


@settings(max_examples=100)
@given(damaged(default_text()))
def test_a_damaged_file(text):
    reviewed = review(text)
    assert all(problem.line >= 1 and problem.cause for problem in reviewed.problems)
    assert reviewed.having(Effect.REFUSED) or works(reviewed)


@pytest.mark.parametrize("owner", ["allocate", *catalogue.available()])
def test_any_value_of_any_argument(owner):
    @settings(max_examples=8 * len(names := [*arguments_of(owner), "unknown"]))
    @given(st.sampled_from(names), ANY_VALUE)
    def check(name, value):
        reviewed = review(with_arguments(owner, {name: value}))
        kept = (*reviewed.configuration.plugins, *reviewed.configuration.action_arguments)
        assert [entry.name for entry in kept] == [owner]
        assert works(reviewed)

    check()


@given(damaged(DEVICES))
def test_a_damaged_device_config_map_is_refused_or_usable(text):
    with contextlib.suppress(DeviceConfigError):
        config = read_device_config(text)
        assert all(size >= 0 for sizes in config.geometries("A30").values() for size in sizes)
        assert all(dialect.number for dialect in config.dialects())
