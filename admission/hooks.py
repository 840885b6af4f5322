"""The hooks by path, and the way from a request to the response that the API server reads."""

import base64
import logging
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import msgspec

from admission import (
    commands,
    cronjobs,
    gpu_slips,
    gpus,
    hypernodes,
    jobflows,
    jobs,
    kept,
    outcomes,
    podgroups,
    pods,
    questions,
    queues,
    submitters,
)
from admission.problems import MOST_SHOWN, Problem, misfit
from admission.review import Context, Request, Verdict
from pyroclast.api import limits
from pyroclast.api.meta import Json
from pyroclast.kube import nesting
from pyroclast.kube.errors import KubeError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hook:
    judge: Callable[[Request, Context], Verdict]
    _: KW_ONLY
    looks_up: bool
    """Whether it may call the API server. If so, it runs in a thread, where it can wait for the
    answer. Otherwise it runs on the server's event loop, which is cheaper, and must never wait."""

    def __call__(self, request: Request, context: Context) -> Verdict:
        return self.judge(request, context)


_QUESTIONS = "/schedulerendpoints/answer"
_SUBMITTERS = "/submitters/record"
HOOKS = {
    "/jobs/mutate": Hook(jobs.mutate, looks_up=False),
    "/jobs/validate": Hook(jobs.validate, looks_up=True),
    "/queues/mutate": Hook(queues.mutate, looks_up=False),
    "/queues/validate": Hook(queues.validate, looks_up=True),
    "/podgroups/mutate": Hook(podgroups.mutate, looks_up=True),
    "/podgroups/validate": Hook(podgroups.validate, looks_up=True),
    "/cronjobs/validate": Hook(cronjobs.validate, looks_up=True),
    "/jobtemplates/validate": Hook(jobflows.validate_template, looks_up=True),
    "/jobflows/validate": Hook(jobflows.validate, looks_up=True),
    "/hypernodes/validate": Hook(hypernodes.validate, looks_up=False),
    "/commands/validate": Hook(commands.validate, looks_up=True),
    "/pods/mutate": Hook(pods.mutate, looks_up=False),
    "/pods/validate": Hook(pods.validate, looks_up=False),
    "/gpus/validate": Hook(gpus.validate, looks_up=True),
    "/gpus/warn": Hook(gpu_slips.warn, looks_up=True),
    "/kept/validate": Hook(kept.validate, looks_up=False),
    "/outcomes/record": Hook(outcomes.record, looks_up=True),
    _SUBMITTERS: Hook(podgroups.record, looks_up=True),
    _QUESTIONS: Hook(questions.answer, looks_up=True),
}
_SEE_DELETIONS = ("/queues/validate", "/kept/validate", "/outcomes/record")


def respond(path: str, request: Request, context: Context) -> Json:
    """The `response` of an AdmissionReview."""
    response: Json = {"uid": request.uid, "allowed": False}
    try:
        verdict = _judge(path, request, context)
    except KubeError as error:
        log.warning("look-up failed", extra={"path": path, "error": str(error)})
        message = f"could not be checked, so try again: {error}"
        status = {"code": 503, "reason": "ServiceUnavailable", "message": message}
        return response | {"status": status}
    if verdict.warnings:
        shown = verdict.warnings[:MOST_SHOWN]
        response["warnings"] = [" ".join(str(warning).split()) for warning in shown]
    if verdict.problems:
        return response | {"status": _refusal(request, verdict.problems)}
    if verdict.changed and (patch := list(_patch("", request.object, verdict.changed))):
        encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return response | {"allowed": True}


def _judge(path: str, request: Request, context: Context) -> Verdict:
    enabled = context.settings.enabled
    if enabled is not None and path not in (*enabled, _QUESTIONS, _SUBMITTERS):
        return submitters.record(request, context) if path == "/jobs/mutate" else Verdict()
    if request.operation == "DELETE" and path not in _SEE_DELETIONS:
        return Verdict()
    if nesting.too_deep(request.old_object):
        # Stored while the webhook was off. It must still be possible to correct or remove it.
        if request.keeps("spec"):
            return Verdict()
        request = msgspec.structs.replace(request, old_object=None)
    if nesting.too_deep(request.object):
        return Verdict([Problem("spec", f"is nested more than {limits.MAX_NESTING} levels deep")])
    try:
        return HOOKS[path](request, context)
    except msgspec.ValidationError as error:
        # The schema is checked after mutation, and its message for a wrong type is the better one.
        return (
            Verdict()
            if path.endswith("/mutate") or path == _SUBMITTERS
            else Verdict([misfit(error)])
        )


def _patch(pointer: str, old: Any, new: Any) -> Iterator[Json]:
    """A JSON patch. Hooks move nothing, so a general diff would be slower for nothing."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - new.keys():
            yield {"op": "remove", "path": _below(pointer, key)}
        for key, value in new.items():
            here = _below(pointer, key)
            if key not in old:
                yield {"op": "add", "path": here, "value": value}
            elif value != old[key]:
                yield from _patch(here, old[key], value)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            if before != after:
                yield from _patch(f"{pointer}/{index}", before, after)
    else:
        yield {"op": "replace", "path": pointer, "value": new}


def _below(pointer: str, key: str) -> str:
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"


def _refusal(request: Request, problems: list[Problem]) -> Json:
    """A Status in the API server's own form, which kubectl prints as one problem a line."""
    problems = list(dict.fromkeys(problems))
    shown = problems[:MOST_SHOWN]
    message = "; ".join(map(str, shown))
    if len(problems) > len(shown):
        message += "; and more"
    if not all(problem.field for problem in shown):
        return {"code": 403, "reason": "Forbidden", "message": message}
    causes = [{"reason": "FieldValueInvalid", "field": f, "message": m} for f, m in shown]
    kind = request.kind
    details = {"group": kind.group, "kind": kind.kind, "name": request.name, "causes": causes}
    return {"code": 422, "reason": "Invalid", "message": message, "details": details}
