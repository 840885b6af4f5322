"""What the control groups' files should hold."""

import json

import pytest

from colocation.options import Feature
from pyroclast.api import agent
from pyroclast.api.colocation import CONFIG
from tests.colocation.making import GI, LEVELS, MI, V1, V2, by_name, container, plan, pod, usage

WORKER = pod("p", container(batch_cpu=(500, 2000), batch_memory=("1Gi", "1Gi")), level="BE")
BURSTING = {agent.ENABLE_BURST: "true", agent.BURST_TIME: "100000"}
MEMORY_FILES = ("memory.high", "memory.low", "memory.min")


def both(value):
    return {"main": str(value), "p": str(value)}


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (V1, {"cpu.shares": 512, "cpu.cfs_quota_us": 200000, "memory.limit_in_bytes": GI}),
        (V2, {"cpu.weight": 50, "cpu.max": "200000 100000", "memory.max": GI}),
    ],
    ids=["v1", "v2"],
)
def test_batch_resources_become_weights_and_limits_and_are_undone(files, wanted):
    on = plan(files, [WORKER], Feature.RESOURCES)
    off = plan(files, [WORKER], stopping=[Feature.RESOURCES])

    for file, value in wanted.items():
        assert (by_name(on, file), by_name(off, file)) == (both(value), both(files[file]))


def test_a_pod_with_no_batch_resources_is_left_alone_and_so_is_any_while_features_are_off():
    service = pod("s", container(cpu=(1, 2), memory=("1Gi", "2Gi")), level="LS", qos="Burstable")

    assert plan(V1, [service], Feature.RESOURCES).values == {}
    assert plan(V2, [service, WORKER]).values == {}


def test_the_highest_level_keeps_kubelets_sizes():
    critical = pod("p", container(batch_cpu=(500, 2000)), level="LC")

    assert by_name(plan(V1, [critical], Feature.RESOURCES), "cpu.cfs_quota_us") == both(-1)


def test_the_pod_gets_sums_and_a_limit_only_if_every_container_has_one():
    first, second = container("a", batch_cpu=(500, 1000)), container("b", batch_cpu=(250, 5))
    pods = [pod("limited", first, second), pod("open", first, container("c", batch_cpu=1))]

    found = plan(V1, pods, Feature.RESOURCES)

    quotas = {"a": "100000", "b": "1000", "c": "-1", "limited": "100500", "open": "-1"}
    assert by_name(found, "cpu.cfs_quota_us") == quotas
    assert by_name(found, "cpu.shares")["limited"] == "768"


def test_init_containers_are_limited_and_sidecars_add_up():
    sidecar = container("side", batch_cpu=(1, 100), fields={"restartPolicy": "Always"})
    starting = [sidecar, container("init", batch_cpu=(1, 3000))]
    made = pod("p", container(batch_cpu=(1, 1000)), initContainers=starting)

    quotas = by_name(plan(V1, [made], Feature.RESOURCES), "cpu.cfs_quota_us")

    assert (quotas["init"], quotas["p"]) == ("300000", "310000")


@pytest.mark.parametrize(
    "made",
    [
        pod("p", container(cpu=(1, 1), batch_cpu=(1, 64000))),
        pod("p", container(batch_cpu=(1, 64000)), resources={"limits": {"cpu": "1"}}),
    ],
    ids=["of the container", "of the pod"],
)
def test_a_batch_limit_never_lifts_an_ordinary_one(made):
    assert by_name(plan(V1, [made], Feature.RESOURCES), "cpu.cfs_quota_us") == both(100000)


def bursts(annotations):
    sized = container("a", cpu=(1, 2)), container("b", cpu=("1m", "500m"))
    found = plan(V1, [pod("p", *sized, annotations=annotations)], Feature.CPU_BURST)
    return [*by_name(found, "cpu.cfs_burst_us").values(), *(n.reason for n in found.notices)]


def test_a_burst_is_capped_at_the_quota_and_reset_when_its_annotation_goes():
    assert bursts(BURSTING) == ["100000", "50000", "150000"]
    assert bursts({agent.ENABLE_BURST: "true"}) == ["200000", "50000", "250000"]
    assert bursts(BURSTING | {agent.BURST_TIME: "1s"})[2:] == ["250000", "QuotaBurstTimeInvalid"]
    assert bursts({}) == ["0", "0", "0"]


def test_under_v1_the_throttle_also_caps_the_quotas_below_it():
    on = Feature.RESOURCES, Feature.CPU_THROTTLE
    v1, v2 = (plan(files, [WORKER], *on, throttle=50000) for files in (V1, V2))
    lifted = plan(V2, [], stopping=[Feature.CPU_THROTTLE])

    assert by_name(v1, "cpu.cfs_quota_us") == both(50000) | {"besteffort": "50000"}
    assert by_name(v2, "cpu.max") == both("200000 100000") | {"besteffort": "50000 100000"}
    assert by_name(lifted, "cpu.max") == {"besteffort": "max 100000"}


def test_only_offline_pods_are_idle_and_never_their_class():
    found = plan(V1, [WORKER, pod("other")], Feature.CPU_QOS, Feature.RESOURCES)

    assert by_name(found, "cpu.idle") == {"p": "1"}
    assert by_name(found, "cpu.shares") == {"main": "512"}


def test_a_pod_that_is_no_longer_idle_gets_its_weight_back():
    made = pod("p", container(cpu="250m"), level="BE", qos="Burstable")

    found = plan(V1, [made], stopping=[Feature.CPU_QOS], idle={made.group})

    assert [*found.values.items()] == [
        ((made.group, "cpu.idle"), "0"),
        ((made.group, "cpu.shares"), "256"),
    ]


def test_openeulers_levels_are_used_where_the_kernel_has_them():
    features = Feature.CPU_QOS, Feature.MEMORY_QOS, Feature.NETWORK_QOS
    pods = [WORKER, pod("s", container("c"), level="HLS")]
    on, off = plan(V1 | LEVELS, pods, *features), plan(V1 | LEVELS, pods, stopping=features)

    assert by_name(on, "cpu.qos_level") == both(-1) | {"s": "2", "c": "2"}
    assert by_name(on, "memory.qos_level") == both(-1) | {"s": "0", "c": "0"}
    assert by_name(on, "net_cls.classid") == both(4294967295) | {"s": "0", "c": "0"}
    assert (by_name(on, "cpu.idle"), {*off.values.values()}) == ({}, {"0"})


def with_ratios(text):
    made = pod(
        "p", container(memory=("500Mi", "1000Mi")), qos="Burstable", annotations={CONFIG: text}
    )
    return plan(V2, [made], Feature.MEMORY_QOS_V2)


def test_ratios_set_a_containers_memory_and_its_parents_protect_as_much():
    found = with_ratios(
        json.dumps({"memoryQos": {"highRatio": 80, "lowRatio": 50, "minRatio": 10}})
    )

    assert [int(by_name(found, file)["main"]) / MI for file in MEMORY_FILES] == [800, 250, 50]
    parents = dict.fromkeys(("main", "p", "burstable", "kubepods"), str(50 * MI))
    assert by_name(found, "memory.min") == parents | {"besteffort": "0"}


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        ("{}", []),
        ('{"memoryQos": {"highRatio": 0}}', []),
        ("{", ["ColocationConfigParseFailed"]),
        ('{"memoryQos": {"minRatio": 900}}', ["ColocationConfigParseFailed"]),
    ],
)
def test_no_ratios_or_bad_ones_give_the_defaults(text, warnings):
    found = with_ratios(text)

    assert [by_name(found, file)["main"] for file in MEMORY_FILES] == ["max", "0", "0"]
    assert [each.reason for each in found.notices] == warnings


def test_on_a_mainline_kernel_offline_pods_are_throttled_and_online_requests_protected():
    pods = [WORKER, pod("s", container("c", memory="2Gi"), qos="Burstable")]

    def high(online):
        return by_name(plan(V2, pods, Feature.MEMORY_QOS, used=usage(0, online)), "memory.high")

    assert high(6 * GI) == {"p": str(3 * GI), "s": "max"}
    assert high(10 * GI)["p"] == str(GI)
    low = by_name(plan(V2, pods, Feature.MEMORY_QOS), "memory.low")
    assert (low["c"], low["kubepods"], low["p"]) == (str(2 * GI), str(2 * GI), "0")
    assert {*plan(V2, pods, stopping=[Feature.MEMORY_QOS]).values.values()} == {"max", "0"}
