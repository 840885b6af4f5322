"""What the API server under test can do. `PYROCLAST_PROGRAMS` may name an older one."""

import json

import pytest

from pyroclast.kube.calls import Call

_SINCE = {
    "field validation": 25,
    "DisruptionTarget": 26,
    "scheduling gates": 27,
    "ValidatingAdmissionPolicy": 30,
    "in-place resize": 33,
    "pod-level resources": 34,
    "dynamic resource allocation": 34,
    "counters in a slice of their own": 35,
    "consumable capacity": 36,
}
"""The minor version of Kubernetes from which each is on by default."""

DRA_GATES = (
    "DRAConsumableCapacity=true,DRADeviceBindingConditions=true,DRADeviceTaints=true,"
    "DRAExtendedResource=true,DRAPartitionableDevices=true"
)
"""The parts of dynamic resource allocation that the pinned Kubernetes has off by default."""
DRA_APIS = "resource.k8s.io/v1alpha3=true"
"""Where it has DeviceTaintRules."""


def has(sandbox, feature):
    version = json.loads(sandbox.client.send(Call("GET", "/version")))
    return int(version["gitVersion"].split(".")[1]) >= _SINCE[feature]


def require(sandbox, feature):
    __tracebackhide__ = True
    if not has(sandbox, feature):
        pytest.skip(f"needs {feature}, which came in Kubernetes 1.{_SINCE[feature]}")
