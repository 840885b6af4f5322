"""The requests and limits of a Job that is built from flags."""

import pytest

from cli.job_shape import Shape

USUAL = {"cpu": "1000m", "memory": "100Mi"}
GPU = {"nvidia.com/gpu": "1"}

CASES = {
    "neither": (None, None, USUAL, USUAL),
    "a small request": ("cpu=250m", None, {"cpu": "250m"}, USUAL),
    "a large request": ("cpu=4", None, {"cpu": "4"}, USUAL | {"cpu": "4"}),
    "much memory": ("memory=8Gi", None, {"memory": "8Gi"}, USUAL | {"memory": "8Gi"}),
    "a device": ("nvidia.com/gpu=1", None, GPU, USUAL | GPU),
    "a small limit": (None, "cpu=500m", USUAL | {"cpu": "500m"}, {"cpu": "500m"}),
    "a large limit": (None, "cpu=4", USUAL, {"cpu": "4"}),
    "no limits": ("cpu=4", "", {"cpu": "4"}, {}),
    "both are left as given": ("cpu=4", "cpu=1", {"cpu": "4"}, {"cpu": "1"}),
}


@pytest.mark.parametrize(("asked", "capped", "requests", "limits"), CASES.values(), ids=CASES)
def test_a_default_gives_way_to_a_flag(asked, capped, requests, limits):
    (task,) = Shape("j", requests=asked, limits=capped).job()["spec"]["tasks"]
    (container,) = task["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": requests, "limits": limits}
