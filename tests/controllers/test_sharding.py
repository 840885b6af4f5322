"""The sharding controller's settings, its counts of requests, and its plan."""

import pytest
import yaml

from controllers.sharding.nodes import Nodes
from controllers.sharding.plan import Step, assign, next_step
from controllers.sharding.policies import Candidate
from controllers.sharding.settings import DEFAULTS, SettingsError, read_settings
from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.nodeshard import NodeShard
from pyroclast.api.pod import Pod
from sandbox.nodes.builder import node
from tests.e2e.harness.builders import pod
from tests.e2e.harness.shards import entry, limit, rate

WARM = {"node.volcano.sh/warmup": "true"}
NODES = {
    "idle": Candidate({}, 0),
    "warm": Candidate(WARM, 10),
    "half": Candidate({"pool": "a"}, 60),
    "between": Candidate({}, 65),
    "full": Candidate({}, 100),
}


def settings(*entries, **fields):
    return read_settings(
        {"sharding.yaml": yaml.dump({"schedulerConfigs": list(entries), **fields})}
    )


def shards(in_use=(), **desired):
    return {
        name: parse({"spec": {"nodesDesired": n}, "status": {"nodesInUse": in_use}}, NodeShard)
        for name, n in desired.items()
    }


def warmup(weight, **arguments):
    return {"name": "warmup", "weight": weight, "arguments": arguments}


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        pytest.param(entry("a", rate(0.1, 0.6)), "warm half", id="the range has both ends"),
        pytest.param(entry("a", limit(2), rate(0, 0.7)), "half between", id="fuller first"),
        pytest.param(entry("a", rate(0, 1), warmup(0), limit(1)), "warm", id="weight 0 is 1"),
        pytest.param(
            entry("a", rate(0, 1) | {"weight": 2}, warmup(1), limit(1)), "full", id="weights"
        ),
        pytest.param(
            entry("a", warmup(1, warmupLabel="pool", warmupLabelValue="a"), limit(1)),
            "half",
            id="another label",
        ),
        pytest.param(entry("a", warmup(1, warmupLabelValue=True), limit(1)), "warm", id="true"),
        pytest.param(entry("a", rate(1, 1), limit(0, minNodes=3)), "full", id="minNodes adds none"),
        pytest.param(
            entry("a", cpuUtilizationMax=0.65, preferWarmupNodes=True, maxNodes=2),
            "warm between",
            id="older keys",
        ),
        pytest.param(entry("a", arguments=rate(0.7, 1)["arguments"]), "full", id="older arguments"),
        pytest.param(entry("a", rate(0, 1), maxNodes=1), "full", id="older limit, newer policy"),
    ],
)
def test_the_policies_choose(given, chosen):
    assert assign(settings(given).shards, NODES, {}) == {"a": set(chosen.split())}


def test_the_defaults_leave_out_nodes_between_their_ranges():
    assert assign(DEFAULTS.shards, NODES, {}) == {
        "volcano": {"idle", "warm", "half"},
        "agent-scheduler": {"full"},
    }


def test_one_limit_covers_all_nodes_and_later_entries_take_what_is_left():
    nodes = {f"n{number:03}": Candidate({}, 0) for number in range(120)}
    both = settings(entry("a", limit(10)), entry("b", limit(0))).shards

    chosen = assign(both, nodes, shards(a=["n119"]))

    assert chosen["a"] == {"n119", *list(nodes)[:9]}
    assert chosen["b"] == nodes.keys() - chosen["a"]


def test_two_shards_swap_nodes_without_ever_sharing_one():
    wanted = {"a": frozenset("13"), "b": frozenset("2")}

    assert next_step("a", wanted, shards(a=["1", "2"], b=["3"])) == Step(["1"])
    assert next_step("b", wanted, shards(a=["1"], b=["3"])) == Step(["2"])
    assert next_step("a", wanted, shards(a=["1"], b=["2"])) == Step(["1", "3"])
    assert next_step("a", wanted, shards(a=["3", "1"], b=["2"])) == Step()


def test_a_missing_shard_is_made_even_with_no_nodes():
    assert next_step("a", {"a": frozenset()}, {}) == Step([])


def test_a_dropped_shard_is_emptied_and_goes_once_released_or_after_a_minute():
    assert next_step("a", {}, shards(["1"], a=["1"]), 100) == Step([])
    assert next_step("a", {}, shards(["1"], a=[]), 20) == Step(again_after=40)
    assert next_step("a", {}, shards(["1"], a=[]), 60) == Step(delete=True)
    assert next_step("a", {}, shards(a=[])) == Step(delete=True)


def test_requests_count_from_bind_to_end_and_only_a_new_percentage_is_news():
    def placed(cpu, phase="Running", **options):
        return parse(pod("p", cpu=cpu, nodeName="n", **options) | {"status": {"phase": phase}}, Pod)

    nodes, machine = Nodes(), parse(node("n", cpu=10), Node)
    assert not nodes.pod_changed(None, placed("6045m"))
    assert nodes.node_changed(None, machine)
    assert nodes.candidates["n"].percent == 60

    assert not nodes.node_changed(machine, machine)
    assert not nodes.pod_changed(None, placed("1m"))
    assert not nodes.pod_changed(None, parse(pod("waits", cpu=5), Pod))
    assert not nodes.pod_changed(None, placed(5, annotations={"kubernetes.io/config.mirror": "x"}))
    assert nodes.pod_changed(None, placed(20))
    assert nodes.candidates["n"].percent == 100
    assert nodes.pod_changed(placed(20), placed(20, "Succeeded"))
    assert not nodes.pod_changed(placed(20, "Succeeded"), None)
    assert nodes.candidates["n"].percent == 60

    assert nodes.node_changed(machine, None)
    assert nodes.candidates == {}


@pytest.mark.parametrize(
    ("entries", "fields", "error"),
    [
        ([], {}, "schedulerConfigs: it needs at least one"),
        ([entry("Big One")], {}, "[0].name: 'Big One' cannot name"),
        ([entry("a"), entry("a")], {}, "[1].name: a is listed twice"),
        ([entry("a", {"name": "newer"})], {}, "policies[0].name: there is no 'newer'"),
        ([entry("a", rate(0, 60))], {}, "policies[0].arguments.maxCPUUtil: Expected"),
        ([entry("a", rate(0.7, 0.6))], {}, "minCPUUtil 0.7 is above maxCPUUtil 0.6"),
        ([entry("a", limit(1, minNodes=2))], {}, "minNodes 2 is above maxNodes 1"),
        ([entry("a", warmup(-1))], {}, "policies[0].weight: Expected"),
        ([entry("a", warmup(1, maxNodes=1))], {}, "only node-limit takes"),
        ([entry("a", cpuUtilizationMin=0.5)], {}, "cpuUtilizationMin <= cpuUtilizationMax"),
        ([entry("a")], {"shardSyncPeriod": "soon"}, "shardSyncPeriod: 'soon'"),
        ([entry("a")], {"shardSyncPeriod": "0s"}, "shardSyncPeriod: it must be above"),
    ],
)
def test_a_refusal_names_the_field(entries, fields, error):
    with pytest.raises(SettingsError) as refusal:
        settings(*entries, **fields)

    assert error in str(refusal.value)


def test_an_empty_text_is_no_configuration_and_an_unknown_key_is_named():
    assert read_settings({"sharding.yaml": ""}) is None
    read = settings(entry("a", limit(1, maxNode=2)), shardSyncPeriod="2m")
    assert read.period == 120
    assert read.ignored == (
        "schedulerConfigs[0].policies[0].arguments: maxNode is ignored; did you mean maxNodes?",
    )
    with pytest.raises(SettingsError, match="has no key sharding"):
        read_settings({"sharding.yml": "{}"})
