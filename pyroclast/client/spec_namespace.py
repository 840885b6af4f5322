"""Fits the Job that `run` makes to what its namespace demands of pods.

A pod that breaks such a rule is refused only when it is created, and its Job then waits for ever.
"""

import contextlib
import math
from dataclasses import dataclass, field
from fractions import Fraction

import msgspec

from pyroclast.api.core import NAMESPACES, RESOURCE_QUOTAS
from pyroclast.api.meta import Json, Model, Object, Resource, T
from pyroclast.api.quantity import ResourceList, amount, format_amount, parse_quantity
from pyroclast.client.errors import InvalidError
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError

_POD_SECURITY = "pod-security.kubernetes.io/enforce"
_USER = 1000
"""Most images name no user, which would mean root. Those that name one usually name this."""


class Limit(Model):
    """One entry of a LimitRange."""

    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class _Limits(Model):
    limits: list[Limit] = []


class _LimitRange(Object):
    spec: _Limits = msgspec.field(default_factory=_Limits)


_LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges", _LimitRange)


@dataclass(frozen=True)
class NamespaceRules:
    limits: list[Limit] = field(default_factory=list)
    quota_on: frozenset[str] = frozenset()
    """What its ResourceQuotas count, such as `limits.cpu`."""
    restricted: bool = False
    """Whether it enforces the restricted Pod Security level."""


def read_rules(api: BlockingClient, namespace: str) -> NamespaceRules:
    """Those that the user may read."""
    labels = {}
    with contextlib.suppress(ApiError):
        labels = (api.get(NAMESPACES, "", namespace) or Object()).metadata.labels
    ranges, quotas = _list(api, _LIMIT_RANGES, namespace), _list(api, RESOURCE_QUOTAS, namespace)
    unscoped = [each for each in quotas if not (each.spec.scopes or each.spec.scope_selector)]
    return NamespaceRules(
        [limit for each in ranges for limit in each.spec.limits],
        frozenset(name for each in unscoped for name in each.status.hard),
        labels.get(_POD_SECURITY) == "restricted",
    )


def _list(api: BlockingClient, resource: Resource[T], namespace: str) -> list[T]:
    with contextlib.suppress(ApiError):
        return api.list(resource, namespace)
    return []


def conform(manifest: Json, rules: NamespaceRules) -> None:
    """Change the defaults in `manifest`. What the user stated stays, or raises `InvalidError`."""
    if rules.restricted and "mpi" in manifest["spec"].get("plugins", {}):
        level = "this namespace enforces the restricted Pod Security level"
        raise InvalidError("framework", f"mpi runs as root, but {level}")
    for task in manifest["spec"]["tasks"]:
        (container,) = task["template"]["spec"]["containers"]
        for name in ("cpu", "memory"):
            _fit(container["resources"], name, rules)
        if rules.restricted:
            container["securityContext"] = {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            }


def _fit(resources: Json, name: str, rules: NamespaceRules) -> None:
    limits = [each for each in rules.limits if each.type in ("Container", "Pod")]
    least = max((amount(name, e.min[name]) for e in limits if name in e.min), default=0)
    most = min((amount(name, e.max[name]) for e in limits if name in e.max), default=None)
    defaults = [amount(name, each.default[name]) for each in limits if name in each.default]
    ratios: list[Fraction] = [
        parse_quantity(each.max_limit_request_ratio[name])
        for each in limits
        if name in each.max_limit_request_ratio
    ]
    asked = amount(name, resources["requests"][name])
    request = max(least, asked if most is None else min(asked, most))
    if name in resources.get("limits", {}):
        if request != asked:
            bound = f"{'least' if request > asked else 'most'} {format_amount(name, request)}"
            raise InvalidError(name, f"a LimitRange of this namespace demands at {bound}")
        return
    resources["requests"][name] = format_amount(name, request)
    if defaults or ratios or most is not None or f"limits.{name}" in rules.quota_on:
        ceilings = [*(math.floor(request * each) for each in ratios), *filter(None, [most])]
        limit = min([max([request, *defaults]), *ceilings])
        resources.setdefault("limits", {})[name] = format_amount(name, limit)
