"""The hooks for PodGroups."""

import copy

import msgspec

from admission import submitters
from admission.job_rules import topology_problems
from admission.problems import Problem, Problems, misfit, quoted, stray_keys, under
from admission.quantities import quote_fractions
from admission.queue_access import Work, check_queue, estimate_problems, policy_problems
from admission.review import Context, Request, Verdict
from pyroclast.api import names
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup, PodGroupSpec
from pyroclast.api.policy import NO_POLICY
from pyroclast.api.quantity import QuantityError, parse_quantity
from pyroclast.api.queue import queue_path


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
    meta, work = group.metadata, _work(group, request, context)
    problems = [*spec_problems(group.spec), *check_queue(context.lookups, work)]
    verdict = Verdict(list(under("spec", problems)), list(stray_keys(meta)))
    verdict.problems += estimate_problems(meta, group.queue, context.lookups)
    return verdict


def record(request: Request, context: Context) -> Verdict:
    """Records the submitter. No other hook sees a PodGroup's updates, so this one checks a move."""
    verdict = submitters.record(request, context)
    if request.kind.kind == POD_GROUPS.kind and not request.keeps("spec", "queue"):
        try:
            verdict.problems += under("spec", _move_problems(request, context))
        except msgspec.ValidationError as error:
            verdict.problems.append(misfit(error))
    return verdict


def _move_problems(request: Request, context: Context) -> Problems:
    """Limits are checked when work starts, so running work would escape them by a move."""
    old, user = request.old(PodGroup), request.user_info
    if old is None or user.username == context.settings.controllers_user:
        return
    group, lookups = request.new(PodGroup), context.lookups
    if group.queue == old.queue:
        return
    queues = lookups.queues(exact=True)
    yield from policy_problems(queues, _work(group, request, context), lookups)
    if old.phase in (GroupPhase.RUNNING, GroupPhase.UNKNOWN):
        for queue in (*queue_path(queues, old.queue), *queue_path(queues, group.queue)):
            if queue.policy != NO_POLICY and not lookups.may_update_queue(user, queue.key):
                whose = f"an administrator of queue {quoted(queue.key)}, which has a policy"
                yield Problem("queue", f"running work can be moved only by {whose}")
                return


def _work(group: PodGroup, request: Request, context: Context) -> Work:
    who = submitters.submitter(request, context)
    named = {"priorityClassName": group.spec.priority_class_name}
    return Work(group.queue, request.namespace, who, needs_leaf=False, priority_classes=named)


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
