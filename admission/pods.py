"""Volcano's optional hooks for pods. No configuration sends pods here by default, so the webhook
being down never stops the pods of other schedulers."""

import itertools
import re

import msgspec

from admission import gpu_slips
from admission.problems import MOST_SHOWN, Problem, Problems, quoted
from admission.resource_groups import ResourceGroup
from admission.review import Context, Request, Verdict
from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from pyroclast.api.queue_gate import GATE, asks_for_gate

_BUDGETS = ("volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable")
_BUDGET = re.compile(r"0*[1-9][0-9]{0,8}|0*[1-9][0-9]?%")


def mutate(request: Request, context: Context) -> Verdict:
    """The first resource group that covers a new pod applies. Then it may get its queue's gate."""
    if request.operation != "CREATE":
        return Verdict()
    annotations, given = request.new(Pod).metadata.annotations, request.object or {}
    spec = original = given.get("spec") or {}
    for group in context.resource_groups():
        if group.covers(request.namespace, annotations):
            spec = _placed(spec, group)
            break
    if context.settings.queue_gate and asks_for_gate(annotations):
        spec = _gated(spec, context.settings.scheduler_names)
    return Verdict() if spec is original else Verdict(changed=given | {"spec": spec})


def _gated(spec: Json, scheduler_names: tuple[str, ...]) -> Json:
    """No other scheduler would remove the gate, and a pod that has a node may not have one."""
    gates = spec.get("schedulingGates") or []
    if spec.get("schedulerName") not in scheduler_names or spec.get("nodeName"):
        return spec
    if any(gate.get("name") == GATE for gate in gates):
        return spec
    return spec | {"schedulingGates": [*gates, {"name": GATE}]}


def _placed(given: Json, group: ResourceGroup) -> Json:
    spec = dict(given)
    if group.labels:
        spec["nodeSelector"] = (spec.get("nodeSelector") or {}) | group.labels
    if group.tolerations:
        own = spec.get("tolerations") or []
        spec["tolerations"] = own + [each for each in group.tolerations if each not in own]
    if group.affinity and spec.get("affinity") is None:
        spec["affinity"] = msgspec.json.decode(group.affinity)
    if group.scheduler_name:
        spec["schedulerName"] = group.scheduler_name
    return spec


def validate(request: Request, context: Context) -> Verdict:
    pod = request.new(Pod)
    if (
        request.operation != "CREATE"
        or pod.spec.scheduler_name not in context.settings.scheduler_names
    ):
        return Verdict()
    slips = itertools.islice(gpu_slips.warnings(request.object or {}, None), MOST_SHOWN)
    return Verdict(list(_budget_problems(pod.metadata.annotations)), list(slips))


def _budget_problems(annotations: dict[str, str]) -> Problems:
    given = [key for key in _BUDGETS if key in annotations]
    if len(given) > 1:
        yield Problem("metadata.annotations", f"set {' or '.join(_BUDGETS)}, not both")
    for key in given:
        if not _BUDGET.fullmatch(annotations[key]):
            message = f"{quoted(annotations[key])} must be a count above 0, or 1% to 99%"
            yield Problem(f"metadata.annotations[{key}]", message)
