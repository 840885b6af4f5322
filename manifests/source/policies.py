"""The admission policies that keep tenants from taking cards. They need Kubernetes 1.30.

A device plugin believes the scheduler's annotations, and the volcano one reads them from any pod
in the cluster, so pods that ask for no card are covered too. Nor does a plugin know which pod it
is serving: one that skips the scheduler gets the cards of whichever pod is next on its node.
"""

import json

from manifests.source.common import cluster_object
from pyroclast.api import names
from pyroclast.api.meta import Json

EXEMPT = "pyroclast.io/unscheduled-cards"
"""A namespace with this label set to `allow` may run card pods that we did not place."""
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
    return [
        *_bound("volcano-card-assignments", _assignments()),
        *_bound("volcano-card-placement", _placement()),
    ]


def _bound(name: str, policy: Json) -> list[Json]:
    binding = {"policyName": name, "validationActions": ["Deny"]}
    policy = {"failurePolicy": "Fail", **policy}
    return [
        cluster_object(_API_VERSION, "ValidatingAdmissionPolicy", name, spec=policy),
        cluster_object(_API_VERSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _assignments() -> Json:
    rule = _rule(["CREATE", "UPDATE"], ["pods", "pods/status", "pods/binding", "bindings"])
    variables = {
        "after": "object.metadata.?annotations.orValue({})",
        "before": "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})",
        "changed": f"{json.dumps(GUARDED)}.filter(k, variables.after[?k] != variables.before[?k])",
    }
    refusal = "is written by the scheduler and the device plugins only; leave it as it is"
    return {
        "matchConstraints": {"resourceRules": [rule]},
        "variables": _variables(variables),
        "validations": [
            _refusal(
                "size(variables.changed) > 0",
                f"'annotation ' + variables.changed[0] + ' {refusal}'",
            )
        ],
    }


def _placement() -> Json:
    """`nvidia.com/gpu` is also NVIDIA's own plugin's, so the default scheduler may place it."""
    counts = json.dumps([names.VGPU_NUMBER, "nvidia.com/gpu"])
    limit = "dyn(c).?resources.?limits[?k].orValue('0')"
    variables = {
        "containers": "object.spec.containers + object.spec.?initContainers.orValue([])",
        "cards": f"{counts}.filter(k, variables.containers.exists(c, {limit} != '0'))",
    }
    others = {"key": EXEMPT, "operator": "NotIn", "values": ["allow"]}
    return {
        "matchConstraints": {
            "resourceRules": [_rule(["CREATE"], ["pods"])],
            "namespaceSelector": {"matchExpressions": [others]},
        },
        "variables": _variables(variables),
        "validations": [
            _refusal(
                "object.spec.?nodeName.orValue('') != '' && size(variables.cards) > 0",
                "'spec.nodeName: a pod that asks for ' + variables.cards[0]"
                " + ' must be placed by a scheduler; use a nodeSelector'",
            ),
            _refusal(
                "object.spec.schedulerName == 'default-scheduler'"
                f" && '{names.VGPU_NUMBER}' in variables.cards",
                f"'spec.schedulerName: the default scheduler cannot assign {names.VGPU_NUMBER};"
                f" name {names.SCHEDULER_NAME}'",
            ),
        ],
    }


def _rule(operations: list[str], resources: list[str]) -> Json:
    return {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": operations,
        "resources": resources,
    }


def _variables(expressions: dict[str, str]) -> list[Json]:
    return [{"name": name, "expression": text} for name, text in expressions.items()]


def _refusal(when: str, message: str) -> Json:
    return {
        "expression": f"!({when}) || {_MAY_PATCH_NODES}",
        "messageExpression": message,
        "reason": "Forbidden",
    }
