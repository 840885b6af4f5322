"""A damaged file is refused with its line or used, and no argument gets a file refused."""

import contextlib
import json
from unittest import mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from admission.resource_groups import read_resource_groups
from colocation import config as colocation
from controllers.hypernode import settings as discovery
from controllers.sharding import settings as sharding
from pyroclast.api.nodeshard import SHARDING_CONFIG_KEY
from scheduler.config.arguments import Arguments
from scheduler.config.assembly import assemble
from scheduler.config.parsing import default_text
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.devices.vgpu.settings import DeviceConfigError, read_device_config
from scheduler.plugins import catalogue
from tests.fuzz.strategies import ANY_VALUE, damaged, damaged_json, damaged_yaml, examples, parsed
from tests.scheduler.world import World

DEVICES = """nvidia:
  resourceCountName: volcano.sh/vgpu-number
  gpuMemoryFactor: 4
  knownMigGeometries:
  - models: [A30]
    allowedGeometries:
    - {group: group1, geometries: [{name: 1g.6gb, memory: 6144, count: 4}]}
vnpus:
- commonWord: Ascend910B
  resourceName: huawei.com/Ascend910B
  resourceMemoryName: huawei.com/Ascend910B-memory
  memoryAllocatable: 65536
  templates: [{name: vir05, memory: 16384}]
"""
RESOURCE_GROUPS = """resourceGroups:
- resourceGroup: gpu
  object: {key: annotation, value: ["team: vision"]}
  labels: {pool: gpu}
  tolerations: [{key: gpu, operator: Exists}]
  affinity: '{"nodeAffinity": {}}'
"""
DISCOVERY = """networkTopologyDiscovery:
- source: label
  enabled: true
  config:
    networkTopologyTypes:
      ethernet: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
"""
SHARDING = """shardSyncPeriod: 30s
schedulerConfigs:
- name: agent-scheduler
  policies:
  - {name: allocation-rate, weight: 2, arguments: {minCPUUtil: 0.5, maxCPUUtil: 1}}
  - {name: node-limit, arguments: {maxNodes: 10}}
- {name: volcano, cpuUtilizationMax: 0.6, minNodes: 1, maxNodes: 5}
"""
COLOCATION = """{"globalConfig": {"evictingConfig": {"evictingCPUHighWatermark": 90}},
"nodesConfig": [{
  "selector": {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]},
  "networkQosConfig": {"enable": true, "offlineLowBandwidthPercent": 20}}]}"""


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


@examples(100)
@given(damaged(default_text()))
def test_a_damaged_file(text):
    reviewed = review(text)
    assert all(problem.line >= 1 and problem.cause for problem in reviewed.problems)
    assert reviewed.having(Effect.REFUSED) or works(reviewed)


@pytest.mark.parametrize("owner", ["allocate", *catalogue.available()])
def test_any_value_of_any_argument(owner):
    @examples(8 * len(names := [*arguments_of(owner), "unknown"]))
    @given(st.sampled_from(names), ANY_VALUE)
    def check(name, value):
        reviewed = review(with_arguments(owner, {name: value}))
        kept = (*reviewed.configuration.plugins, *reviewed.configuration.action_arguments)
        assert [entry.name for entry in kept] == [owner]
        assert works(reviewed)

    check()


@examples(50)
@given(damaged_yaml(DEVICES))
def test_a_damaged_device_config_map_is_refused_or_usable(text):
    with contextlib.suppress(DeviceConfigError):
        config = read_device_config(text)
        assert all(size >= 0 for sizes in config.geometries("A30").values() for size in sizes)
        assert all(dialect.number for dialect in config.dialects())
        assert all(chip.most_asked > 0 for chip in config.vnpus.configs)


def test_damaged_resource_groups_are_refused_by_name_or_can_be_sent(tmp_path):
    path = tmp_path / "admission.conf"

    @examples(30)
    @given(damaged_yaml(RESOURCE_GROUPS))
    def check(text):
        path.write_bytes(text.encode(errors="surrogatepass"))
        try:
            groups = read_resource_groups(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")  # noqa: PT017 (success is as good)
        else:
            json.dumps([group.tolerations for group in groups], allow_nan=False)

    check()


@examples(30)
@given(damaged_yaml(DISCOVERY))
def test_damaged_network_discovery_is_refused_or_has_tiers(text):
    with contextlib.suppress(discovery.SettingsError):
        assert all(discovery.read_settings(text).layouts.values())


@examples(30)
@given(damaged_yaml(SHARDING))
def test_damaged_sharding_is_refused_or_has_shards(text):
    if found := parsed(sharding.read_settings, sharding.SettingsError, {SHARDING_CONFIG_KEY: text}):
        assert found.period >= 1
        assert all(shard.name and shard.policies for shard in found.shards)


@examples(30)
@given(damaged_json(COLOCATION))
def test_a_damaged_colocation_configuration_is_refused_or_in_order(text):
    if config := parsed(colocation.for_node, colocation.ConfigError, text, {"pool": "a"}):
        network = config.network_qos_config
        assert network.offline_low_bandwidth_percent <= network.offline_high_bandwidth_percent
