"""The hook that passes a user's question on to the scheduler. See `pyroclast.api.endpoint`."""

import msgspec

from admission.problems import Problem, quoted
from admission.review import Context, Request, Verdict
from pyroclast.api.endpoint import SchedulerEndpoint
from pyroclast.api.questions import MOST_BYTES, Question

_FIELD = "status.question"


def answer(request: Request, context: Context) -> Verdict:
    if not request.dry_run:
        return Verdict([Problem("status", "takes a question only in a dry run")])
    text = request.new(SchedulerEndpoint).status.question
    if len(text) > MOST_BYTES:
        return Verdict([Problem(_FIELD, f"is longer than {MOST_BYTES} bytes")])
    try:
        question = msgspec.json.decode(text, type=Question)
    except (msgspec.DecodeError, RecursionError) as error:
        return Verdict([Problem(_FIELD, f"is not a question: {error}")])
    if context.questions is None:
        return Verdict()
    user, namespace = request.user_info, question.namespace
    if (found := context.questions.ask(user, request.name, question)) is None:
        where = f"namespace {quoted(namespace)}" if namespace else "all namespaces"
        return Verdict([Problem("namespace", f"you may not read the PodGroups of {where}")])
    return Verdict(changed=(request.object or {}) | {"status": {"answer": found}})
