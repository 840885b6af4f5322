"""What a pod costs."""

import pytest

from pyroclast.api.meta import parse
from pyroclast.api.pod import ContainerStatus, PodSpec
from pyroclast.api.requests import pod_request, quota_usage


def asking(cpu, **fields):
    return {"name": "c", "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return asking(cpu, restartPolicy="Always")


CPU = {
    "containers add up": ({"containers": [asking(1), asking("500m")]}, 1500),
    "a limit stands in": ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2000),
    "the largest init container": (
        {"initContainers": [asking(3), asking(2)], "containers": [asking(1)]},
        3000,
    ),
    "a sidecar runs beside the main ones": (
        {"initContainers": [sidecar(1)], "containers": [asking(1)]},
        2000,
    ),
    "a sidecar runs beside later init containers": (
        {"initContainers": [sidecar(1), asking(3)], "containers": [asking(1)]},
        4000,
    ),
    "but not beside earlier ones": (
        {"initContainers": [asking(3), sidecar(1)], "containers": [asking(1)]},
        3000,
    ),
    "overhead is added": ({"containers": [asking(1)], "overhead": {"cpu": "250m"}}, 1250),
    "the pod's own request wins": (
        {"containers": [asking(1)], "resources": {"requests": {"cpu": 4}}},
        4000,
    ),
}


@pytest.mark.parametrize("case", CPU)
def test_the_effective_request(case):
    spec, millicores = CPU[case]
    assert pod_request(parse(spec, PodSpec)) == {"cpu": millicores}


def test_a_container_that_is_shrinking_counts_at_its_old_size():
    spec = parse({"containers": [asking(1)]}, PodSpec)
    assert pod_request(spec, [parse(asking(2), ContainerStatus)]) == {"cpu": 2000}


def test_quota_usage_has_every_name_that_a_quota_may_use():
    resources = {"requests": {"cpu": 1}, "limits": {"cpu": 2, "example.com/gpu": 1}}

    assert quota_usage(parse({"containers": [{"resources": resources}]}, PodSpec)) == {
        "pods": 1,
        "count/pods": 1,
        "cpu": 1000,
        "requests.cpu": 1000,
        "limits.cpu": 2000,
        "example.com/gpu": 1,
        "requests.example.com/gpu": 1,
    }
