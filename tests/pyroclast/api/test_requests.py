"""What a pod costs."""

import pytest

from pyroclast.api.meta import parse
from pyroclast.api.pod import PodSpec, PodStatus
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


def pending(reason):
    return {"conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]}


INFEASIBLE = pending("Infeasible")
GROWING = {"containers": [asking(100)]}
AT_ONE = {"containerStatuses": [asking(1)]}
WHOLE_POD = {"containers": [{"name": "c"}], "resources": {"requests": {"cpu": 100}}}
RESIZES = {
    "shrinking": ({"containers": [asking("500m")]}, AT_ONE, 1),
    "growing": (GROWING, AT_ONE, 100),
    "deferred": (GROWING, AT_ONE | pending("Deferred"), 100),
    "infeasible": (GROWING, AT_ONE | INFEASIBLE, 1),
    "infeasible before 1.33": (GROWING, AT_ONE | {"resize": "Infeasible"}, 1),
    "infeasible after one that kubelet accepted": (
        GROWING,
        {"containerStatuses": [asking(1, allocatedResources={"cpu": 2})]} | INFEASIBLE,
        2,
    ),
    "infeasible with no size in the status": (GROWING, INFEASIBLE, 100),
    "an infeasible sidecar": (
        {"initContainers": [sidecar(100)]},
        {"initContainerStatuses": [asking(1)]} | INFEASIBLE,
        1,
    ),
    "a shrinking sidecar": (
        {"initContainers": [sidecar(1)]},
        {"initContainerStatuses": [asking(3)]},
        3,
    ),
    "an infeasible pod": (WHOLE_POD, {"resources": {"requests": {"cpu": 1}}} | INFEASIBLE, 1),
    "a shrinking pod": (WHOLE_POD, {"resources": {"requests": {"cpu": 200}}}, 200),
}


@pytest.mark.parametrize(("spec", "status", "cpus"), RESIZES.values(), ids=RESIZES)
def test_the_request_during_a_resize(spec, status, cpus):
    assert pod_request(parse(spec, PodSpec), parse(status, PodStatus)) == {"cpu": cpus * 1000}


def test_an_infeasible_resize_frees_no_device():
    spec = {"containers": [{"name": "c", "resources": {"limits": {"cpu": 9, "a.io/gpu": 1}}}]}
    status = parse(AT_ONE | INFEASIBLE, PodStatus)
    assert pod_request(parse(spec, PodSpec), status) == {"cpu": 1000, "a.io/gpu": 1}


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
