"""Warnings of GPU requests that cannot be what was meant."""

from types import SimpleNamespace

import pytest

from admission import gpu_slips
from tests.admission.reviews import review
from tests.e2e.harness.builders import job, pod, task, template


def said(limits, cluster=None):
    return [each.message for each in gpu_slips.warnings(template(limits=limits), cluster)]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("volcano.sh/vgpu-mem", "volcano.sh/vgpu-memory"),
        ("volcano.sh/vgpu_memory", "volcano.sh/vgpu-memory"),
        ("volcano.sh/vgpu-memroy", "volcano.sh/vgpu-memory"),
        ("volcano.sh/gpumem", "volcano.sh/vgpu-memory"),
        ("volcano.io/vgpu-memory", "volcano.sh/vgpu-memory"),
        ("vgpu-memory", "volcano.sh/vgpu-memory"),
        ("volcano.sh/vgpu-memory-percent", "volcano.sh/vgpu-memory-percentage"),
        ("volcano.sh/vgpu-core", "volcano.sh/vgpu-cores"),
        ("volcano.sh/vgpu", "volcano.sh/vgpu-number"),
        ("volcano.sh/vgpu-count", "volcano.sh/vgpu-number"),
        ("nvidia.com/gpus", "nvidia.com/gpu"),
        ("nvidia.com/GPU", "nvidia.com/gpu"),
        ("nvidia.com/gup", "nvidia.com/gpu"),
        ("nvida.com/gpu", "nvidia.com/gpu"),
        ("nvidia.io/gpu", "nvidia.com/gpu"),
        ("nvidia.com/gpu-memory", "nvidia.com/gpumem"),
        ("hami.io/gpumem", "nvidia.com/gpumem"),
        ("nvidia.com/gpumem-percent", "nvidia.com/gpumem-percentage"),
        ("nvidia.com/gpu-cores", "nvidia.com/gpucores"),
    ],
)
def test_a_near_miss_gets_the_name_that_was_meant(name, meant):
    assert said({name: 1}) == [f"{name!r} is not a known GPU resource; did you mean {meant!r}?"]


@pytest.mark.parametrize(
    "name",
    [
        "cpu",
        "memory",
        "hugepages-2Mi",
        "ephemeral-storage",
        "amd.com/gpu",
        "aliyun.com/gpu-mem",
        "gpu.intel.com/i915",
        "nvidia.com/gpu",
        "nvidia.com/gpu.shared",
        "nvidia.com/mig-1g.5gb",
        "nvidia.com/pgpu",
        "nvidia.com/priority",
        "nvidia.com/hostdev",
        "volcano.sh/vgpu-number",
        "volcano.sh/vgpu-memory-percentage",
    ],
)
def test_other_resources_pass_in_silence(name):
    assert said({name: "4Gi"}) == []


def test_a_name_that_the_cluster_gave_its_gpus_is_no_slip():
    cluster = SimpleNamespace(renamed_gpu_resources=lambda: ["nvidia.com/vgpu"])
    assert said({"nvidia.com/vgpu": 1}, cluster) == []


@pytest.mark.parametrize("name", ["volcano.sh/vgpu-memory", "nvidia.com/gpumem"])
@pytest.mark.parametrize(
    ("given", "meant"),
    [("4Gi", 4096), ("512Mi", 512), ("1.5Gi", 1536), ("4G", 3815), ("4000m", 4000), (2**32, 4096)],
)
def test_memory_with_a_unit_gets_its_number_of_mib(name, given, meant):
    assert said({name: given}) == [
        f"{name} is a number of MiB, so '{given}' is misread; did you mean {meant}?"
    ]


@pytest.mark.parametrize("given", ["4096", "16k", "4Ki", "0", "nonsense"])
def test_a_number_of_mib_passes_however_it_is_written(given):
    assert said({"volcano.sh/vgpu-memory": given}) == []


@pytest.mark.parametrize("spec", [None, [1], {"containers": 3}, {"containers": [{"resources": 3}]}])
def test_a_malformed_template_is_left_to_the_api_server(spec):
    assert list(gpu_slips.warnings({"spec": spec}, None)) == []


SLIP = {"volcano.sh/vgpu-mem": "4Gi"}
SPEC = job("a", task(limits=SLIP))["spec"]
CRON = {"schedule": "@daily", "jobTemplate": {"spec": SPEC}}


@pytest.mark.parametrize(
    ("kind", "spec", "where"),
    [
        ("jobs", SPEC, "spec.tasks[0].template."),
        ("jobtemplates", SPEC, "spec.tasks[0].template."),
        ("cronjobs", CRON, "spec.jobTemplate.spec.tasks[0].template."),
        ("pods", pod("a", limits=SLIP)["spec"], ""),
    ],
)
def test_each_kind_is_admitted_with_the_warnings(kind, spec, where):
    response = review(f"/{kind}/validate", {"metadata": {"name": "a"}, "spec": spec})

    name, unit = response["warnings"]
    assert response["allowed"]
    assert name.startswith(f"{where}spec.containers[0].resources.limits: 'volcano.sh/vgpu-mem' ")
    assert unit.endswith("did you mean 4096?")
