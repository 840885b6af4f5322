"""GPUs that come through dynamic resource allocation, on the page of GPUs."""

from dashboard.pages.cards import survey, totals
from dashboard.pages.claims import Claimed, HeldCard
from pyroclast.api.meta import parse
from pyroclast.api.resource_claims import ResourceClaim
from pyroclast.api.resource_slices import DeviceTaintRule, ResourceSlice
from pyroclast.gpus.claimed_cards import cards_in, holders
from tests.dashboard.made import node
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import device, resource_slice


def held(name, device_name, *pods, **more):
    result = {"driver": mig.NVIDIA, "pool": "a", "device": device_name, **more}
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": each, "uid": each} for each in pods],
    }
    return parse({"metadata": {"name": name}, "status": status}, ResourceClaim)


def test_each_card_is_shown_once_with_the_parts_that_claims_hold():
    outdated = resource_slice("old", [device("gone")], pool="a", driver=mig.NVIDIA, generation=0)
    nic = resource_slice("nic", [device("eth0")], pool="a", driver="net.example.com")
    cards = cards_in(parse(each, ResourceSlice) for each in (*mig.slices("a", 4), outdated, nic))
    claims = holders(
        cards,
        [
            held("half", "gpu-0-mig-3g20gb-4", "small"),
            held("shared", "gpu-1", "left", "right"),
            held("kept", "gpu-2"),
            held("monitor", "gpu-3", "admin", adminAccess=True),
        ],
    )
    spec = {"deviceSelector": {"pool": "a"}, "taint": {"key": "hot", "effect": "NoSchedule"}}
    rules = [parse({"spec": spec}, DeviceTaintRule)]
    on_node = [HeldCard(c, c.taint(rules * (c.name == "gpu-3")), claims[c.id]) for c in cards]

    (view,) = views = survey([node("a")], [], {}, Claimed({"a": on_node}), complete=True)

    assert [(c.id, c.memory) for c in view.cards] == [
        (f"{mig.NVIDIA}/a/gpu-{at}", 40960) for at in range(4)
    ]
    assert [([(t.pod, t.memory) for t in c.tenants], c.free, c.cordon) for c in view.cards] == [
        ([("small", 20480)], 20480, ""),
        ([("left", 20480), ("right", 20480)], 0, ""),
        ([("kept", 40960)], 0, ""),
        ([], 0, "tainted: hot"),
    ]
    assert (totals(views)["cards"], totals(views)["idle"]) == (4, 0)
