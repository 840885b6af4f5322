"""The agent's configuration, and which features it turns on."""

import json

import pytest

from colocation.config import Config, ConfigError, default_text, for_node, with_annotations
from colocation.options import Feature, supported_features
from colocation.plan.features import Kernel, left_in_force, states
from pyroclast.api import agent
from pyroclast.api.meta import ObjectMeta
from tests.colocation.making import LEVELS, V1, V2

BLOCKS = ("cpuThrottling", "cpuBurst", "cpuQos", "memoryQos", "memoryQosV2", "networkQos")
ALL_ON = for_node(
    json.dumps({"globalConfig": {f"{b}Config": {"enable": True} for b in BLOCKS}}), {}
)


def evicting(**watermarks):
    return {"evictingConfig": {f"evicting{k}Watermark": v for k, v in watermarks.items()}}


def marks(config):
    found = config.evicting_config
    return found.cpu_high, found.cpu_low, found.memory_high, found.memory_low


def test_only_the_last_matching_entry_lies_over_the_global_block():
    entries = [
        {"selector": {"matchLabels": {"a": "1"}}, **evicting(CPUHigh=50, MemoryLow=5)},
        {"selector": {}, **evicting(CPUHigh=60)},
        {"selector": {"matchLabels": {"a": "2"}}, **evicting(CPUHigh=70)},
        evicting(CPUHigh=75),
    ]
    text = json.dumps({"globalConfig": evicting(CPUHigh=90, CPULow=20), "nodesConfig": entries})

    assert marks(for_node(text, {"a": "1"})) == (60, 20, 60, 30)


@pytest.mark.parametrize(
    "text",
    [
        default_text(),
        "",
        '\ufeff{"globalConfig": null}\r\n',
        '{"globalConfig": {"nodeLabelConfig": {"nodeColocationEnable": true}}}',
        '{"GlobalConfig": {"cpuQoSConfig": {"Enable": false}}}',
    ],
)
def test_these_all_mean_the_defaults(text):
    assert for_node(text, {}) == Config()


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"globalConfig": evicting(CPULow=90)}, "evictingCPULowWatermark: 90 is above .*High.*80"),
        ({"globalConfig": evicting(CPUHigh=0)}, r"^globalConfig\.evictingConfig\.evictingCPUHigh"),
        ({"nodesConfig": [{}, evicting(CPUHigh="80")]}, r"^nodesConfig\[1\].*Expected int"),
        ({"globalConfig": {"cpuQosConfg": {}}}, "no such field; did you mean cpuQosConfig"),
        ({"globalConfig": {"cpuQosConfig": True}}, "cpuQosConfig: Expected object"),
        (
            {"globalConfig": {"networkQosConfig": {"offlineLowBandwidthPercent": 50}}},
            "offlineLowBandwidthPercent: 50 is above",
        ),
        (
            {"globalConfig": {"overSubscriptionConfig": {"overSubscriptionTypes": "cpu, gpu"}}},
            "'gpu' is neither",
        ),
        (
            {"nodesConfig": [{"selector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}]},
            r"nodesConfig\[0\]\.selector",
        ),
        ('{"globalConfig": {\n', "line 2"),
    ],
)
def test_an_error_names_its_field(given, error):
    with pytest.raises(ConfigError, match=error):
        for_node(given if isinstance(given, str) else json.dumps(given), {})


def test_an_annotation_changes_its_own_watermark_only():
    config = for_node(json.dumps({"globalConfig": evicting(MemoryHigh=90, CPULow=10)}), {})
    annotations = {
        "volcano.sh/evicting-cpu-high-watermark": "50",
        "volcano.sh/oversubscription-evicting-cpu-high-watermark": "40",
        "volcano.sh/oversubscription-evicting-memory-low-watermark": "20",
    }

    found, problems = with_annotations(config, annotations)

    assert (marks(found), problems) == ((50, 10, 90, 20), [])


@pytest.mark.parametrize("value", ["20", "high", "-1"])
def test_invalid_watermarks_fall_back_and_spoil_no_other_annotation(value):
    annotations = {
        "volcano.sh/evicting-cpu-high-watermark": value,
        "volcano.sh/oversubscription-types": "memory",
    }

    found, (problem,) = with_annotations(Config(), annotations)

    assert (marks(found), found.over_subscription_config.types) == (marks(Config()), {"memory"})
    assert "evictingCPUHighWatermark" in problem


def test_supported_features_take_a_star_and_a_minus():
    assert supported_features("*, -CPUQoS") == set(Feature) - {Feature.CPU_QOS}
    with pytest.raises(ValueError, match="did you mean CPUQoS"):
        supported_features("CpuQos")


def said(files, label, config=ALL_ON, supported=tuple(Feature)):
    node = ObjectMeta(labels={label: "true"})
    found = states(supported, config, node, Kernel(files is V2, frozenset(files)))
    return {feature.value: str(state) for feature, state in found.items()}


def test_each_label_allows_its_own_features():
    def on(label):
        return {name for name, state in said(V2, label).items() if not state.startswith("off")}

    assert on("other") == {"Resources"}
    assert on(agent.OVERSUBSCRIPTION) == set(Feature)
    assert set(Feature) - on(agent.COLOCATION) == {"OverSubscription", "Eviction", "CPUThrottle"}


def test_a_feature_says_how_it_works_or_why_it_does_not():
    mainline, euler = said(V1, agent.COLOCATION), said(V1 | LEVELS, agent.COLOCATION)

    assert (mainline["CPUQoS"], euler["CPUQoS"]) == ("on: cpu.idle", "on: cpu.qos_level")
    assert said(V2, agent.COLOCATION)["MemoryQoS"] == "on: memory.high"
    assert mainline["MemoryQoSV2"] == "unavailable: this kernel's cgroup v1 has no memory.high"
    assert "volcano.sh/network-bandwidth-rate" in mainline["NetworkQoS"]
    assert "--supported-features" in said(V1, agent.COLOCATION, supported=())["CPUQoS"]
    assert "not enabled" in said(V1, agent.COLOCATION, Config())["CPUQoS"]


def test_nothing_is_evicted_by_defaults_that_stand_in_for_a_bad_configuration():
    assert said(V1, agent.OVERSUBSCRIPTION, None)["Eviction"].startswith("off")


def test_a_later_run_reads_what_was_left_in_force():
    reported = {"CPUQoS": "on: cpu.idle", "Eviction": "stopping", "CPUBurst": "off: no label"}

    assert left_in_force({agent.FEATURES: json.dumps(reported)}) == {"CPUQoS", "Eviction"}
    assert left_in_force({agent.FEATURES: "["}) == set()
