import pytest

from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.client.asked_gpus import asked_gpus
from tests.e2e.harness import builders


@pytest.mark.parametrize(
    ("limits", "shown"),
    [
        ({"cpu": 4}, "0"),
        ({"nvidia.com/gpu": 8}, "16"),
        ({"amd.com/gpu": 1}, "2"),
        (builders.vgpu(cards=2), "4"),
        (builders.vgpu(percent=25), "0.5"),
        (builders.vgpu(memory=4096), "2(sliced)"),
        ({"nvidia.com/gpumem-percentage": 33}, "0.66"),
        ({"nvidia.com/mig-1g.10gb": 1}, "2(sliced)"),
        ({"nvidia.com/gpu": "many"}, "0"),
    ],
)
def test_the_gpus_of_two_pods(limits, shown):
    job = builders.job("j", builders.task(replicas=2, limits=limits), builders.task("cpu"))
    assert str(asked_gpus(parse(job, Job))) == shown
