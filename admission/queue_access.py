"""Whether a queue takes a piece of new work."""

import dataclasses
from collections.abc import Callable

import msgspec

from admission import queue_policy, submitters
from admission.problems import Problem, Problems, hint, quoted
from admission.queue_tree import children
from admission.review import Context, Lookups, Queues, Request
from pyroclast.api import names
from pyroclast.api.job import JobSpec
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.queue import ALLOWED_NAMESPACES, QueueState, queue_path
from pyroclast.api.run_times import declared_run_time, estimated_seconds
from pyroclast.api.submitter import Submitter


@dataclasses.dataclass(frozen=True)
class Work:
    """What a queue's rules look at. Fields are named from the work's spec."""

    queue: str
    namespace: str
    submitter: Submitter | None
    """None for a template, which anybody may run later."""
    needs_leaf: bool = True
    run_time: Callable[[], tuple[str, float | None]] = lambda: ("", None)
    """The field that declares how long it runs, and that time. Read only if there is a limit."""
    priority_classes: dict[str, str] = dataclasses.field(default_factory=dict)
    """By field."""


def job_work(spec: JobSpec, request: Request, context: Context) -> Work:
    classes = {"priorityClassName": spec.priority_class_name}
    for index, task in enumerate(spec.tasks):
        pod = task.template.get("spec")
        if isinstance(pod, dict) and isinstance(name := pod.get("priorityClassName"), str):
            classes[f"tasks[{index}].template.spec.priorityClassName"] = name
    who = submitters.submitter(request, context)
    return Work(spec.queue, request.namespace, who, True, lambda: _run_time(spec), classes)


def _run_time(spec: JobSpec) -> tuple[str, float | None]:
    try:
        return declared_run_time(spec)
    except msgspec.ValidationError:
        return "", None  # a malformed template, whose fault the API server names


def check_queue(lookups: Lookups, work: Work) -> list[Problem]:
    """A refusal is confirmed against a fresh list of queues."""
    if not any(access_problems(lookups.queues(exact=False), work, lookups)):
        return []
    return list(access_problems(lookups.queues(exact=True), work, lookups))


def access_problems(queues: Queues, work: Work, lookups: Lookups) -> Problems:
    name, path = work.queue, queue_path(queues, work.queue)
    if not path:
        if name != names.DEFAULT_QUEUE:  # which the controllers are about to create
            choices = sorted(queues.keys() - {names.ROOT_QUEUE})
            yield Problem("queue", f"there is no queue {quoted(name)}{hint(name, choices)}")
        return
    if path[0].state != QueueState.OPEN:
        yield Problem("queue", f"queue {quoted(name)} is {path[0].state}, and takes no new work")
    if work.needs_leaf and name == names.ROOT_QUEUE:
        yield Problem("queue", "the root queue takes no Jobs; use a queue under it")
    elif work.needs_leaf and (below := [child.metadata.name for child in children(queues, name)]):
        message = f"queue {quoted(name)} has child queues, so it takes no Jobs itself"
        yield Problem("queue", f"{message}; use one such as {quoted(below[0])}")
    for each in path:
        if not each.allows_namespace(work.namespace):
            yield Problem(
                "queue",
                f"namespace {quoted(work.namespace)} may not use queue {quoted(name)}: it is not "
                f"in the annotation {ALLOWED_NAMESPACES} of queue {quoted(each.metadata.name)}",
            )
            break
    yield from policy_problems(queues, work, lookups)


def policy_problems(queues: Queues, work: Work, lookups: Lookups) -> Problems:
    path = queue_path(queues, work.queue)
    if work.submitter:
        yield from queue_policy.membership_problems(path, work.submitter)
    if any(each.policy.max_run_time for each in path):
        yield from queue_policy.run_time_problems(path, *work.run_time())
    yield from queue_policy.priority_problems(path, work.priority_classes, lookups)


def estimate_problems(meta: ObjectMeta, queue: str, lookups: Lookups) -> Problems:
    """For a run time that is declared in an annotation."""
    if seconds := estimated_seconds(meta.annotations.get(names.RUNNING_ESTIMATE)):
        path = queue_path(lookups.queues(exact=False), queue)
        field = f"metadata.annotations[{names.RUNNING_ESTIMATE}]"
        yield from queue_policy.run_time_problems(path, field, seconds)


def unknown_priorities(work: Work, lookups: Lookups) -> Problems:
    """No cause for a refusal, since the class may be created next. Few users can list them."""
    known = lookups.priorities() if any(work.priority_classes.values()) else {}
    for field, name in work.priority_classes.items():
        if name and name not in known:
            choices = sorted(each for each in known if not each.startswith("system-"))
            yield Problem(field, f"there is no PriorityClass {quoted(name)}{hint(name, choices)}")
