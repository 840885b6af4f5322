"""The hook that refuses to delete the CRDs and the namespace while Pyroclast is installed."""

from admission.problems import Problem, quoted
from admission.review import Context, Request, Verdict
from pyroclast.api.meta import Object

_REASONS = {
    "CustomResourceDefinition": "would delete every object of that kind, and a Job's pods with it",
    "Namespace": "would delete the configuration, and leave webhooks that nothing answers",
}


def validate(request: Request, context: Context) -> Verdict:
    """Its configuration selects the objects, so every deletion that arrives here is refused."""
    if request.operation != "DELETE":
        return Verdict()
    name = quoted((request.old(Object) or Object()).metadata.name)
    if reason := _REASONS.get(request.kind.kind):
        return Verdict([Problem("", f"deleting {name} {reason}; uninstall Pyroclast first")])
    message = (
        f"{name} is the scheduler's configuration, which an upgrade must not prune; apply again"
    )
    return Verdict([Problem("", f"{message} once volcano-admission-init is running")])
