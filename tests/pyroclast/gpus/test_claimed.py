"""Which devices in ResourceSlices are GPUs, and how much of a GPU each is."""

import pytest

from pyroclast.api.meta import parse
from pyroclast.api.resource_claims import Allocation
from pyroclast.api.resource_slices import ResourceSlice
from pyroclast.gpus.claimed import ClaimedGpus
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import device, resource_slice

H100, BUS = "NVIDIA H100 80GB HBM3", {"resource.kubernetes.io/pciBusID": "0000:19:00.0"}
SHARED = device(
    "d",
    capacity={"memory": "80Gi", "compute": "100"},
    more={"allowMultipleAllocations": True},
    model="X1",
)


def held(slices, name="d", **result):
    gpus = ClaimedGpus(parse(each, ResourceSlice) for each in slices)
    result |= {"driver": slices[0]["spec"]["driver"], "pool": "n", "device": name}
    return list(gpus.held_by(parse({"devices": {"results": [result]}}, Allocation)))


def part(name, memory, **attributes):
    return device(name, capacity={"memory": memory}, **attributes)


@pytest.mark.parametrize(
    ("driver", "devices", "expected"),
    [
        ("gpu.nvidia.com", [part("d", "81559Mi", productName=H100)], [(H100, 10**6)]),
        ("gpu.nvidia.com", [part("d", "10Gi", productName=H100, parentUUID="u")], [(H100, 125000)]),
        (
            "gpu.amd.com",
            [part(name, "48Gi", productName="MI300X", **BUS) for name in "abcd"],
            [("MI300X", 250000)],
        ),
        ("gpu.intel.com", [part("d", "16288Mi", family="Arc", model="A770")], [("A770", 10**6)]),
        ("gpu.example.com", [part("d", "not a size")], [("", 10**6)]),
        ("gpu.example.com", [part("another", "1Gi", model="X1")], [("", 10**6)]),
        ("compute-domain.nvidia.com", [device("d", type="channel")], []),
        ("dra.net", [device("d", model="ConnectX-7")], []),
    ],
)
def test_a_device_counts_as_its_part_of_a_card(driver, devices, expected):
    assert held([resource_slice("s", devices, driver=driver)]) == expected


def test_partitions_that_overlap_count_against_the_whole_card():
    slices, model = mig.slices("n", 2), "NVIDIA A100-SXM4-40GB"
    assert held(slices, "gpu-1") == [(model, 10**6)]
    assert held(slices, "gpu-1-mig-2g10gb-2") == [(model, 250000)]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"consumedCapacity": {"memory": "20Gi", "compute": "50"}}, [("X1", 250000)]),
        ({"consumedCapacity": {"memory": "20Gi", "compute": "100"}}, [("X1", 10**6)]),
        ({"adminAccess": True}, []),
    ],
)
def test_a_share_counts_by_its_memory_unless_it_leaves_no_room(result, expected):
    assert held([resource_slice("s", [SHARED])], **result) == expected


def test_a_device_keeps_its_model_while_its_driver_restarts():
    published = parse(resource_slice("s", [SHARED]), ResourceSlice)
    gpus = ClaimedGpus([published])
    gpus.changed(published, None)
    assert gpus.get("gpu.example.com", "n", "d").model == "X1"
