"""The admission policy that keeps tenants from writing the scheduler's annotations on pods.

A device plugin believes these annotations, and the volcano one reads them from any pod in the
cluster, so pods that ask for no card are covered too. The policy needs Kubernetes 1.30.
"""

import json

from manifests.source.common import cluster_object
from pyroclast.api import names
from pyroclast.api.meta import Json

NAME = "volcano-card-assignments"
_API_VERSION = "admissionregistration.k8s.io/v1"

GUARDED = (
    *(
        f"{prefix}/{key}"
        for prefix in ("volcano.sh", "hami.io")
        for key in ("vgpu-node", "vgpu-time", "bind-time", "bind-phase")
    ),
    names.VGPU_ASSIGNED,
    "volcano.sh/devices-to-allocate",
    "hami.io/vgpu-devices-allocated",
    "hami.io/vgpu-devices-to-allocate",
    "hami.io/vgpu-mig-allocations",
    names.RELEASED,
)

# Both device plugins, HAMi's scheduler and ours have this right, whatever their accounts are
# called. Whoever has it could rewrite a node's list of cards anyway.
_MAY_PATCH_NODES = "authorizer.group('').resource('nodes').check('patch').allowed()"


def objects() -> list[Json]:
    binding = {"policyName": NAME, "validationActions": ["Deny"]}
    return [
        cluster_object(_API_VERSION, "ValidatingAdmissionPolicy", NAME, spec=_policy()),
        cluster_object(_API_VERSION, "ValidatingAdmissionPolicyBinding", NAME, spec=binding),
    ]


def _policy() -> Json:
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["pods", "pods/status", "pods/binding", "bindings"],
    }
    variables = {
        "after": "object.metadata.?annotations.orValue({})",
        "before": "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})",
        "changed": f"{json.dumps(GUARDED)}.filter(k, variables.after[?k] != variables.before[?k])",
    }
    refusal = "is written by the scheduler and the device plugins only; leave it as it is"
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [rule]},
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": [
            {
                "expression": f"size(variables.changed) == 0 || {_MAY_PATCH_NODES}",
                "messageExpression": f"'annotation ' + variables.changed[0] + ' {refusal}'",
                "reason": "Forbidden",
            }
        ],
    }
