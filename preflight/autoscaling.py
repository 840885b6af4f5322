"""Points the administrators of a cluster with a node autoscaler to what will differ for it."""

from preflight.findings import Findings, change
from preflight.survey import Survey
from pyroclast.api.autoscalers import STATUS_NAMESPACES

_MESSAGE = (
    "the autoscaler would see a backlog in two steps, and placeholder pods for what has no pods; "
    "read docs/administrators/autoscaling.md"
)
_NOT_FOUND = (
    "the scheduler would not look for an autoscaler there; read docs/administrators/autoscaling.md"
)


def check(survey: Survey) -> Findings:
    for body in survey.autoscalers:
        namespace = body["metadata"].get("namespace")
        is_found = namespace is None or namespace in STATUS_NAMESPACES
        yield change(body, _MESSAGE if is_found else _NOT_FOUND)
