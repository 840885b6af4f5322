import pytest

from pyroclast.api.meta import parse
from pyroclast.api.resource_claims import Allocation
from pyroclast.api.resource_slices import DeviceTaintRule
from scheduler.devices.dra.allocator.errors import (
    AllocationError,
    MissingClassError,
    SearchLimitError,
)
from scheduler.devices.dra.allocator.results import allocation
from scheduler.devices.dra.allocator.used import holds_of
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    Node,
    claim,
    device,
    option,
    request,
    resource_slice,
    selectors,
    values,
)

OWN = f'device.attributes["{DRIVER}"]'
ONE = claim(request("r"))
ALL = claim(request("r", allocationMode="All"))
TAINT = {"key": "broken", "effect": "NoSchedule"}


def node(*devices, **more):
    return Node(resource_slice("s", devices), **more)


def written(on, body, seed="seed"):
    (grants,) = on.solve(body)
    return allocation(on.wanted(body), grants, "n", seed)


def shared(policy, value="10Gi"):
    capacity = {"memory": {"value": value, "requestPolicy": policy}, "cores": "100"}
    return device("a", capacity=capacity, more={"allowMultipleAllocations": True})


def share(**asked):
    return claim(request("r", capacity={"requests": {"cores": "1", **asked}}))


def test_matching_devices_are_found_by_going_back():
    on = node(device("a", numa=0), device("b", numa=1), device("c"), device("d", numa=1))
    pair = claim(request("r", count=2), constraints=[{"matchAttribute": f"{DRIVER}/numa"}])
    assert on.allocate(pair) == ["b", "d"]
    assert on.allocate(pair) is None


def test_distinct_values_hold_among_all_of_a_requests_devices():
    on = node(*(device(name, numa=numa) for name, numa in zip("abcd", (0, 1, 0, 2), strict=True)))
    apart = claim(request("r", count=3), constraints=[{"distinctAttribute": f"{DRIVER}/numa"}])
    assert on.allocate(apart) == ["a", "b", "d"]


def test_one_claim_leaves_another_the_device_that_only_it_can_use():
    on = node(device("a", big=True), device("b", big=False))
    assert on.allocate(ONE, claim(request("r", f"{OWN}.big"))) == ["b", "a"]


def test_the_first_option_that_works_is_recorded_with_its_configuration():
    def config(name, **more):
        return {"opaque": {"driver": DRIVER, "parameters": {"for": name}}, **more}

    on = node(
        device("a", big=True, more={"taints": [TAINT]}),
        device("b", big=False),
        classes={"gpu": {"config": [config("class")]}},
    )
    options = [option(f"{OWN}.big", name="big"), option(name="small")]
    configs = [config(name, requests=[name]) for name in ("gpu/big", "gpu/small", "gpu")]
    result = written(on, claim({"name": "gpu", "firstAvailable": options}, config=configs))
    assert result == {
        "devices": {
            "results": [{"request": "gpu/small", "driver": DRIVER, "pool": "n", "device": "b"}],
            "config": [
                config("class", source="FromClass", requests=["gpu/small"]),
                *(each | {"source": "FromClaim"} for each in configs[1:]),
            ],
        },
        "nodeSelector": {
            "nodeSelectorTerms": [
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
            ]
        },
    }


def test_shares_are_rounded_up_and_read_back():
    on = node(shared({"default": "2Gi", "validRange": {"min": "2Gi", "step": "2Gi"}}))
    identities = set()
    for seed in "12":
        result = written(on, share(memory="3Gi"), seed)
        (only,) = result["devices"]["results"]
        assert only["consumedCapacity"] == {"memory": "4Gi", "cores": "1"}
        identities.add(only["shareID"])
        on.used.add(holds_of(parse(result, Allocation)))
    assert len(identities) == 2
    assert on.allocate(share(memory="3Gi")) is None
    assert on.allocate(ONE) is None, "it asks for no cores, so it needs them all"
    assert on.allocate(share()) == ["a"]


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        ({"validValues": ["1Gi", "4Gi"]}, "2Gi", "4Gi"),
        ({"validValues": ["1Gi", "4Gi"]}, "5Gi", None),
        ({"validRange": {"min": "2Gi", "max": "4Gi"}}, "1", "2Gi"),
        ({"validRange": {"min": "2Gi", "max": "5Gi", "step": "2Gi"}}, "5Gi", None),
        (None, "1500m", "1500000000n"),
        (None, "11Gi", None),
    ],
)
def test_a_request_policy(policy, asked, consumed):
    on = node(shared(policy))
    if consumed is None:
        assert on.solve(share(memory=asked)) is None
    else:
        (only,) = written(on, share(memory=asked))["devices"]["results"]
        assert only["consumedCapacity"]["memory"] == consumed


def test_a_half_keeps_its_card_from_being_given_whole():
    cards = [
        device(name, counters={"card": {"memory": size}}, whole=size == "8Gi")
        for name, size in (("card", "8Gi"), ("left", "4Gi"), ("right", "4Gi"))
    ]
    counters = [{"name": "card", "counters": values({"memory": "8Gi"})}]
    on = Node(resource_slice("s", cards, of=2), resource_slice("t", of=2, sharedCounters=counters))
    half = claim(request("r", f"!{OWN}.whole"))
    assert on.allocate(half) == ["left"]
    assert on.allocate(claim(request("r", f"{OWN}.whole"))) is None
    assert on.allocate(half) == ["right"]


def test_all_needs_every_match_free_unless_it_has_administrative_access():
    on = node(device("a"), device("b"))
    assert on.allocate(ONE) == ["a"]
    assert on.allocate(ALL) is None
    assert on.allocate(claim(request("r", allocationMode="All", adminAccess=True))) == ["a", "b"]
    assert on.allocate(ONE) == ["b"]
    assert node().allocate(ALL) is None


def test_all_leaves_out_a_shared_device_that_is_full():
    on = node(shared(None), device("b"))
    assert on.allocate(ONE) == ["a"]
    assert on.allocate(ALL) == ["b"]


def test_a_pool_counts_only_once_its_newest_generation_is_whole():
    on = Node(resource_slice("old", [device("a")]), resource_slice("x", [device("x")], driver="x"))
    assert on.publish(resource_slice("new-1", [device("b")], generation=2, of=2)) == {"n"}
    assert on.reach.problems == (f"the pool {DRIVER}/n has 1 of its 2 ResourceSlices",)
    assert on.allocate(ALL) is None
    on.publish(resource_slice("new-2", [device("b")], generation=2, of=2))
    assert "two devices named b" in on.reach.problems[0]
    on.publish(resource_slice("new-2", [device("c")], generation=2, of=2))
    assert on.allocate(ALL) == ["b", "c", "x"]


def test_devices_on_the_network_confine_a_claim_to_the_nodes_that_reach_them():
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}
    on = Node(labels={"rack": "1"})
    assert on.publish(resource_slice("s", [device("a")], pool="p", allNodes=True)) is None
    assert "nodeSelector" not in written(on, ONE)
    on.publish(resource_slice("t", [device("b"), device("c")], pool="q", nodeSelector=rack))
    assert written(on, ALL)["nodeSelector"] == rack
    on.labels = {}
    assert on.allocate(ALL) == ["a"]


def test_a_taint_rule_repels_until_it_is_tolerated_or_removed():
    on = node(device("a", old=True), device("b", old=False))
    where = {"driver": DRIVER, "selectors": selectors(f"{OWN}.old")}
    rule = parse({"spec": {"deviceSelector": where, "taint": TAINT}}, DeviceTaintRule)
    assert on.pools.set_taint_rule("rule", rule, on.classes) == {"n"}
    assert on.solve(ALL) is None
    assert on.solve(claim(request("r", count=2, tolerations=[{"operator": "Exists"}])))
    on.pools.set_taint_rule("rule", None, on.classes)
    assert on.allocate(ALL) == ["a", "b"]


def test_a_selectors_error_counts_only_on_a_device_that_the_search_reaches():
    on = node(device("a", x=1), device("b"))
    wanted = claim(request("r", f"{OWN}.x == 1"))
    assert on.allocate(wanted) == ["a"]
    with pytest.raises(AllocationError, match="fails on device"):
        on.solve(wanted)


def test_a_claim_that_no_node_could_serve_says_why():
    with pytest.raises(MissingClassError, match="DeviceClass absent does not exist"):
        node().solve(claim(request("r", of="absent")))
    with pytest.raises(AllocationError, match="more than 32 devices"):
        node().solve(claim(request("r", count=20), request("s", count=13)))


def test_equal_devices_are_not_tried_in_every_combination():
    on = node(*(device(f"d{at}") for at in range(31)))
    assert on.solve(claim(request("r", count=16)), claim(request("r", count=16))) is None


def test_a_search_with_too_many_combinations_is_given_up():
    on = node(*(device(f"d{at}", a=at // 2, b=at) for at in range(40)))
    constraints = [{"distinctAttribute": f"{DRIVER}/{name}"} for name in "ab"]
    with pytest.raises(SearchLimitError):
        on.solve(claim(request("r", count=21), constraints=constraints))


def test_mig_instances_of_one_gpu_do_not_overlap():
    def instances(*profiles):
        requests = (
            request(f"r{at}", mig.profile(name), of="mig.nvidia.com")
            for at, name in enumerate(profiles)
        )
        return claim(*requests, constraints=[{"matchAttribute": f"{mig.NVIDIA}/parentUUID"}])

    on = Node(*mig.slices("n", 8), classes=mig.CLASSES)
    assert on.allocate(instances("4g.20gb", "3g.20gb", "1g.5gb")) is None
    assert on.allocate(instances("1g.5gb", "2g.10gb", "4g.20gb")) == [
        "gpu-0-mig-1g5gb-6",
        "gpu-0-mig-2g10gb-4",
        "gpu-0-mig-4g20gb-0",
    ]
    assert on.allocate(claim(request("r", of=mig.NVIDIA, count=8))) is None
    assert on.allocate(instances(*["1g.5gb"] * 8)) is None
    assert len(on.allocate(claim(request("r", of=mig.NVIDIA, count=7)))) == 7
