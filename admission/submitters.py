"""Records who submitted a Job, CronJob, JobFlow or PodGroup, and undoes any edit of that."""

from admission.problems import Problem
from admission.review import Context, Request, Verdict
from pyroclast.api.meta import Json, Model, ObjectMeta, parse
from pyroclast.api.name_lists import write_names
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.submitter import GROUPS, USER, Submitter, submitter_of

_ACCOUNT = "system:serviceaccount:"
_WHAT_IT_RUNS = {"CronJob": "jobTemplate", "JobFlow": "flows"}
"""Whoever changes this part of the spec becomes the submitter, so nobody runs work as another."""


class _Annotated(Model):
    annotations: dict[str, str] | None = None


def record(request: Request, context: Context, changed: Json | None = None) -> Verdict:
    """`changed` is the object as another hook wants it stored."""
    body = changed or request.object or {}
    given, wanted = _written(body), _annotations(request, context)
    if given == wanted:
        return Verdict(changed=changed)
    metadata = body.get("metadata") or {}
    others = {k: v for k, v in (metadata.get("annotations") or {}).items() if k not in given}
    verdict = Verdict(changed=body | {"metadata": metadata | {"annotations": others | wanted}})
    if USER in given and given[USER] not in (
        wanted.get(USER),
        _written(request.old_object).get(USER),
    ):
        message = "is recorded by the cluster, so the value given is ignored"
        verdict.warnings.append(Problem(f"metadata.annotations[{USER}]", message))
    return verdict


def submitter(request: Request, context: Context) -> Submitter:
    annotations = _annotations(request, context)
    return submitter_of(ObjectMeta(namespace=request.namespace, annotations=annotations))


def _annotations(request: Request, context: Context) -> dict[str, str]:
    """The controllers hand on what they were given. So do offline checks, which have no user."""
    user, kind = request.user_info, request.kind.kind
    if user.username in ("", context.settings.controllers_user):
        return _written(request.object)
    if request.operation == "UPDATE":
        if kind not in _WHAT_IT_RUNS or request.keeps("spec", _WHAT_IT_RUNS[kind]):
            return _written(request.old_object)
    elif kind == POD_GROUPS.kind and _is_operator(user.username, request.namespace):
        return {}
    return {USER: user.username, GROUPS: write_names(user.groups or ())}


def _is_operator(user: str, namespace: str) -> bool:
    """An account of another namespace serves many teams, so its work is charged to the team's."""
    return user.startswith(_ACCOUNT) and not user.startswith(f"{_ACCOUNT}{namespace}:")


def _written(body: Json | None) -> dict[str, str]:
    annotations = parse((body or {}).get("metadata") or {}, _Annotated).annotations or {}
    return {key: annotations[key] for key in (USER, GROUPS) if key in annotations}
