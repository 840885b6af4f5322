"""Suspending, resuming, deleting, opening and closing, with the viewer's own credentials.

The controllers carry a Command out later, and only an event tells if they cannot. So the object is
checked before the Command is sent, and watched afterwards.
"""

import time
from typing import Any, NamedTuple

import msgspec
from werkzeug.exceptions import Conflict, GatewayTimeout, NotFound

from dashboard import failures
from dashboard.sight import Sight
from pyroclast.api.arrays import held_by
from pyroclast.api.command import CLOSE_QUEUE, COMMANDS, OPEN_QUEUE
from pyroclast.api.job import JOBS, Job, JobAction, JobPhase
from pyroclast.api.meta import Resource
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES, Queue, QueueState
from pyroclast.kube import calls, submitting
from pyroclast.kube.errors import KubeError

_PATIENCE = 4
"""Seconds for the controllers to carry out a Command."""
_PAUSE = 0.1


class _Command(NamedTuple):
    action: str
    before: tuple[str, ...]
    """The states in which it has an effect."""
    after: tuple[str, ...]
    """The states in which it has had its effect."""


_ACTIVE = (JobPhase.PENDING, JobPhase.RUNNING, JobPhase.RESTARTING)
_STOPPED = (JobPhase.ABORTING, JobPhase.ABORTED)
_OPEN = (QueueState.OPEN, QueueState.UNKNOWN)
_SHUT = (QueueState.CLOSING, QueueState.CLOSED)
_COMMANDS = {
    (JOBS.kind, "suspend"): _Command(JobAction.ABORT_JOB, _ACTIVE, _STOPPED),
    (JOBS.kind, "resume"): _Command(JobAction.RESUME_JOB, _STOPPED, _ACTIVE),
    (QUEUES.kind, "open"): _Command(OPEN_QUEUE, (*_SHUT, QueueState.UNKNOWN), (QueueState.OPEN,)),
    (QUEUES.kind, "close"): _Command(CLOSE_QUEUE, _OPEN, _SHUT),
}
_DELETABLE = (JOBS, POD_GROUPS)


class Order(msgspec.Struct):
    action: str
    uid: str
    """The UID that the viewer saw, so that a newer object with the same name is left alone."""


def act(sight: Sight, resource: Resource[Any], namespace: str, name: str, order: Order) -> bool:
    """Whether it is done. If not, its Command is stored and waits for the controllers."""
    command = _COMMANDS.get((resource.kind, order.action))
    if not command and not (order.action == "delete" and resource in _DELETABLE):
        raise NotFound(f"A {resource.kind} has no action {order.action[:40]!r}.")

    def read() -> Any:
        found = sight.get(resource, namespace, name)
        if found.metadata.uid != order.uid:
            raise Conflict(f"{name} was replaced by another {resource.kind} of the same name.")
        return found

    target, client = read(), sight.viewer.client
    if command and _is_done(sight, target, command):
        return True
    try:
        if not command:
            client.send(calls.delete(resource, target, {}))
            return True
        client.create(COMMANDS, submitting.command(resource, target, command.action))
        deadline = time.monotonic() + _PATIENCE
        while not (done := _is_done(sight, read(), command)) and time.monotonic() < deadline:
            time.sleep(_PAUSE)
    except KubeError as error:
        if failures.may_have_happened(error):
            raise GatewayTimeout(failures.in_words(error)) from error
        raise
    return done


def _is_done(sight: Sight, target: Job | Queue, command: _Command) -> bool:
    """Raises `Conflict` if the Command cannot have its effect."""
    state = target.phase if isinstance(target, Job) else target.state
    if state in command.after:
        return True
    if state not in command.before:
        raise Conflict(f"It is {state} by now.")
    if isinstance(target, Job) and (array := held_by(target)) and state in _STOPPED:
        raise Conflict(f"Its array holds it. Resume {array}, or raise that array's limit.")
    parent = target.parent if isinstance(target, Queue) and command.action == OPEN_QUEUE else None
    if parent and sight.viewer.may("get", QUEUES, name=parent):
        stored = sight.viewer.client.get(QUEUES, "", parent)
        if stored and stored.state in _SHUT:
            raise Conflict(f"Its parent {parent} is closed. Open that first.")
    return False
