"""The hooks for PodGroups."""

import copy

from admission import submitters
from admission.job_rules import topology_problems
from admission.problems import Problem, Problems, stray_keys, under
from admission.quantities import quote_fractions
from admission.queue_access import Work, check_queue, estimate_problems
from admission.review import Context, Request, Verdict
from pyroclast.api import names
from pyroclast.api.podgroup import PodGroup, PodGroupSpec
from pyroclast.api.quantity import QuantityError, parse_quantity


def mutate(request: Request, context: Context) -> Verdict:
    """Replaces the queue `default` with the one that the namespace's annotation names, if any."""
    group = request.new(PodGroup)
    changed = copy.deepcopy(request.object or {})
    spec = changed["spec"] = changed.get("spec") or {}
    quote_fractions(spec.get("minResources"))
    if group.queue == names.DEFAULT_QUEUE:
        annotations = context.lookups.namespace_annotations(request.namespace)
        spec["queue"] = annotations.get(names.GROUP_QUEUE) or names.DEFAULT_QUEUE
    return Verdict(changed=changed)


def validate(request: Request, context: Context) -> Verdict:
    """The controllers' own groups always pass.

    Their pods or Jobs exist already. Refused, such a group would leave them waiting in silence;
    stored, it is held by the scheduler, which says why.
    """
    if request.keeps("spec") or request.user_info.username == context.settings.controllers_user:
        return Verdict()
    group = request.new(PodGroup)
    meta, who = group.metadata, submitters.submitter(request, context)
    named = {"priorityClassName": group.spec.priority_class_name}
    work = Work(group.queue, request.namespace, who, needs_leaf=False, priority_classes=named)
    problems = [*spec_problems(group.spec), *check_queue(context.lookups, work)]
    verdict = Verdict(
        list(under("spec", problems)), list(stray_keys(meta.labels, meta.annotations))
    )
    verdict.problems += estimate_problems(meta, group.queue, context.lookups)
    return verdict


def spec_problems(spec: PodGroupSpec) -> Problems:
    yield from topology_problems("networkTopology", spec.network_topology)
    for index, policy in enumerate(spec.sub_group_policy):
        field = f"subGroupPolicy[{index}].networkTopology"
        yield from topology_problems(field, policy.network_topology)
    for role, minimum in spec.min_task_member.items():
        if minimum < 0:
            yield Problem(f"minTaskMember.{role}", "must not be negative")
    for name, quantity in spec.min_resources.items():
        try:
            if parse_quantity(quantity) < 0:
                yield Problem(f"minResources.{name}", "must not be negative")
        except QuantityError as error:
            yield Problem(f"minResources.{name}", str(error))
