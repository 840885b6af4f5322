"""The admission policies that enforce `gpu_rules`. They need Kubernetes 1.30."""

import json
from collections.abc import Sequence

from manifests.source.common import cluster_object, conditions, outside_system_namespaces
from pyroclast.api import gpu_rules, names
from pyroclast.api.meta import Json

API_VERSION = "admissionregistration.k8s.io/v1"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
NAMES = ASSIGNMENTS, PLACEMENT, RENAMED = (
    "volcano-card-assignments",
    "volcano-card-placement",
    "volcano-card-placement-renamed",
)


def objects(namespace: str = names.SYSTEM_NAMESPACE) -> list[Json]:
    return [
        *bound(ASSIGNMENTS, _assignments(namespace)),
        *bound(PLACEMENT, _placement(gpu_rules.COUNT_RESOURCES, namespace)),
    ]


def for_renamed(resources: Sequence[str], namespace: str) -> list[Json]:
    """A policy apart, so that the others are the same in every cluster and Helm can own them."""
    return bound(RENAMED, _placement(resources, namespace))


def bound(name: str, policy: Json) -> list[Json]:
    binding = {"policyName": name, "validationActions": ["Deny"]}
    policy = {"failurePolicy": "Fail", **policy}
    return [
        cluster_object(API_VERSION, POLICY, name, spec=policy),
        cluster_object(API_VERSION, BINDING, name, spec=binding),
    ]


def _assignments(namespace: str) -> Json:
    rule = resource_rule(["CREATE", "UPDATE"], ["pods", "pods/status", "pods/binding", "bindings"])
    variables: dict[str, str] = {}
    validations, touched = [], []
    for field, keys in gpu_rules.ASSIGNMENTS.items():
        new, old = f"new_{field}", f"old_{field}"
        given = f"object.metadata.?{field}.orValue({{}})"
        stored = f"oldObject.metadata.?{field}.orValue({{}})"
        variables |= {
            new: given,
            old: f"oldObject == null ? {{}} : {stored}",
            field: f"{json.dumps(keys)}.filter(k, variables.{new}[?k] != variables.{old}[?k])",
        }
        is_guarded = f"k in {json.dumps(keys)}"
        if field == "annotations":
            of_npus = f"k.startsWith('{gpu_rules.NPU_ASSIGNMENTS}')"
            is_guarded += f" || {of_npus}"
            for one, other in ((new, old), (old, new)):
                differs = f"variables.{one}[?k] != variables.{other}[?k]"
                variables[field] += f" + variables.{one}.filter(k, {of_npus} && {differs})"
        touched.append(
            f"(oldObject == null ? {given}.exists(k, {is_guarded}) : {given} != {stored})"
        )
        message = f"'{field[:-1]} ' + variables.{field}[0] + ' {gpu_rules.NOT_ASSIGNABLE}'"
        exempt = _has(gpu_rules.PATCH_NODES)
        validations.append(_refusal(f"size(variables.{field}) > 0", message, exempt))
    namespaces = [outside_system_namespaces(namespace)]
    return _policy(rule, namespaces, " || ".join(touched), variables, validations)


def _placement(resources: Sequence[str], namespace: str) -> Json:
    """`nvidia.com/gpu` is also NVIDIA's own plugin's, so the default scheduler may place it."""
    limit = "dyn(c).?resources.?limits[?k].orValue('0')"
    lifting = f"c.?env.orValue([]).filter(e, e.name.matches('{gpu_rules.LIMIT_VARIABLES}'))"
    containers = "object.spec.containers + object.spec.?initContainers.orValue([])"
    limits = "dyn(c).?resources.?limits.orValue({})"
    has_gpus = f"({containers}).exists(c, {limits}.exists(k, k in {json.dumps(resources)}))"
    variables = {
        "containers": containers,
        "cards": f"{json.dumps(resources)}"
        f".filter(k, variables.containers.exists(c, {limit} != '0'))",
        "ours": f"variables.cards.filter(k, k in {json.dumps(gpu_rules.NEED_OUR_SCHEDULER)})",
        "lifting": f"variables.containers.map(c, {lifting}).filter(found, size(found) > 0)",
    }
    exempt = " || ".join(
        [
            f"'{gpu_rules.NODES_GROUP}' in request.userInfo.groups",
            *map(_has, (gpu_rules.PATCH_NODES, gpu_rules.GPU_OPERATOR)),
        ]
    )
    refusals = {
        "object.spec.?nodeName.orValue('') != '' && size(variables.cards) > 0": (
            "'spec.nodeName: a pod that asks for ' + variables.cards[0]"
            f" + ' {gpu_rules.NOT_SCHEDULED}'"
        ),
        "object.spec.schedulerName == 'default-scheduler' && size(variables.ours) > 0": (
            "'spec.schedulerName: "
            + gpu_rules.WRONG_SCHEDULER.format("' + variables.ours[0] + '")
            + "'"
        ),
        "size(variables.cards) > 0 && size(variables.lifting) > 0": (
            f"'env: ' + variables.lifting[0][0].name + ' {gpu_rules.NOT_LIMITED}'"
        ),
    }
    others = {"key": gpu_rules.EXEMPT, "operator": "NotIn", "values": ["allow"]}
    validations = [_refusal(when, message, exempt) for when, message in refusals.items()]
    namespaces = [outside_system_namespaces(namespace), others]
    return _policy(
        resource_rule(["CREATE"], ["pods"]), namespaces, has_gpus, variables, validations
    )


def _policy(
    rule: Json,
    namespaces: list[Json],
    when: str,
    variables: dict[str, str],
    validations: list[Json],
) -> Json:
    """`when` is true of every write that could be refused, and saves the API server the rest.

    It converts the pod for CEL once for that condition, and three more times for validations.
    """
    return {
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchExpressions": namespaces},
        },
        "matchConditions": conditions(needed=when),
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": validations,
    }


def resource_rule(operations: list[str], resources: list[str]) -> Json:
    return {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": operations,
        "resources": resources,
    }


def _has(right: gpu_rules.Right) -> str:
    subresource = f".subresource('{right.subresource}')" if right.subresource else ""
    resource = f"authorizer.group('{right.group}').resource('{right.resource}'){subresource}"
    return f"{resource}.check('{right.verb}').allowed()"


def _refusal(when: str, message: str, exempt: str) -> Json:
    return {
        "expression": f"!({when}) || {exempt}",
        "messageExpression": message,
        "reason": "Forbidden",
    }
