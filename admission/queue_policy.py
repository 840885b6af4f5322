"""Checks a queue's policy, and checks work against the policy of its queue."""

import shlex
from collections.abc import Container, Iterable

from admission.problems import Problem, Problems, hint, quoted
from admission.queue_tree import ancestors
from admission.review import Lookups, Queues
from pyroclast.api import policy
from pyroclast.api.duration import short_duration
from pyroclast.api.queue import Queue
from pyroclast.api.submitter import NAMESPACE_PREFIX, Submitter


def setting_problems(queue: Queue, changed: Container[str]) -> Problems:
    for key, why in policy.read_policy(queue.metadata.annotations)[1]:
        if key in changed:
            yield Problem(f"metadata.annotations[{key}]", why)


def setting_warnings(queue: Queue, queues: Queues, lookups: Lookups) -> Problems:
    own = queue.policy
    if own.max_priority and own.max_priority not in (classes := lookups.priorities()):
        message = f"there is no PriorityClass {quoted(own.max_priority)}, so the limit is 0 for now"
        field = f"metadata.annotations[{policy.MAX_PRIORITY}]"
        yield Problem(field, message + hint(own.max_priority, sorted(classes)))
    for above in ancestors(queues, queue):
        for key, what in _looser(own, above.policy):
            message = f"the lower {what} of queue {quoted(above.key)} applies too"
            yield Problem(f"metadata.annotations[{key}]", message)


def _looser(own: policy.Policy, above: policy.Policy) -> Iterable[tuple[str, str]]:
    if own.max_run_time and above.max_run_time and own.max_run_time > above.max_run_time:
        yield policy.MAX_RUN_TIME, "limit"
    for key, mine, theirs in (
        (policy.PER_USER, own.per_user, above.per_user),
        (policy.GPU_QUOTA, own.gpu_quota, above.gpu_quota),
    ):
        yield from ((key, f"{n} limit") for n, most in mine.items() if most > theirs.get(n, most))


def membership_problems(path: list[Queue], who: Submitter) -> Problems:
    for queue in path:
        if not queue.policy.admits(who):
            lists = f"is not among the users and groups that queue {quoted(queue.key)} allows"
            subject = f"user {quoted(who.user)}"
            if who.user.startswith(NAMESPACE_PREFIX):
                subject = f"this work has no user, and is charged to {quoted(who.user)}, which"
            cure = f"pyroclast queue set {queue.key} --allow-user {shlex.quote(who.user[:253])}"
            yield Problem("queue", f"{subject} {lists}; ask an administrator for access ({cure})")
            return


def run_time_problems(path: list[Queue], field: str, seconds: float | None) -> Problems:
    """`seconds` is the run time that the work declares in `field`."""
    limits = [(each.policy.max_run_time, each.key) for each in path if each.policy.max_run_time]
    if seconds and limits and seconds > min(limits)[0]:
        limit, name = min(limits)
        message = f"{short_duration(seconds)} is longer than the time limit of queue {quoted(name)}"
        yield Problem(field, f"{message}, which is {short_duration(limit)}")


def priority_problems(path: list[Queue], named: dict[str, str], lookups: Lookups) -> Problems:
    """`named` has the PriorityClass that each field names."""
    capped = [queue for queue in path if queue.policy.max_priority]
    if not (capped and any(named.values())):
        return
    values = lookups.priorities()
    queue = min(capped, key=lambda each: values.get(each.policy.max_priority, 0))
    highest = queue.policy.max_priority
    for field, name in named.items():
        if name in values and values[name] > values.get(highest, 0):
            allowed = f"the highest that queue {quoted(queue.key)} allows"
            yield Problem(field, f"{quoted(name)} is above {quoted(highest)}, {allowed}")
