"""The hook for Commands.

A Command lives in a namespace, but a queue belongs to the cluster. Without the check here, anyone
who may suspend their own Jobs could have the controllers close everyone's queue.
"""

from typing import Any

from admission.problems import Problem, Problems, one_of, quoted
from admission.review import Context, Request, Verdict
from pyroclast.api import names
from pyroclast.api.command import CLOSE_QUEUE, OPEN_QUEUE, Command
from pyroclast.api.job import JOBS, JobAction
from pyroclast.api.meta import Resource
from pyroclast.api.queue import QUEUES

_TARGETS: dict[str, tuple[Resource[Any], tuple[str, ...]]] = {
    JOBS.kind: (JOBS, tuple(JobAction)),
    QUEUES.kind: (QUEUES, (OPEN_QUEUE, CLOSE_QUEUE)),
}


def validate(request: Request, context: Context) -> Verdict:
    if request.keeps("action") and request.keeps("target"):
        return Verdict()
    command = request.new(Command)
    if problems := list(command_problems(command)):
        return Verdict(problems)
    target, user = command.target, request.user_info
    if (
        target
        and target.kind == QUEUES.kind
        and not context.lookups.may_update_queue(user, target.name)
    ):
        message = (
            f"{command.action} needs the right to update queue {quoted(target.name)}, "
            f"which user {quoted(user.username)} lacks"
        )
        return Verdict([Problem("", message)])
    return Verdict()


def command_problems(command: Command) -> Problems:
    target = command.target
    if target is None:
        yield Problem("target", "is required")
        return
    if target.kind not in _TARGETS:
        yield from one_of("target.kind", target.kind, "target kind", _TARGETS)
        return
    resource, actions = _TARGETS[target.kind]
    if not resource.is_target_of(target):
        yield Problem("target.apiVersion", f"must be {resource.api_version}")
    if not target.name:
        yield Problem("target.name", "is required")
    yield from one_of("action", command.action, f"{target.kind} action", actions)
    if command.action == CLOSE_QUEUE and target.name == names.ROOT_QUEUE:
        yield Problem("target.name", "the root queue cannot be closed")
