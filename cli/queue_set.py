"""`queue set`: changes a queue's policy, which is stored in its annotations."""

import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from cli import queue_policy
from cli.common import CliError, Cluster, name_option, one_name, say, warn, with_cluster
from cli.queues import QueueArgument, QueueName
from pyroclast.api import policy
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.meta import parse
from pyroclast.api.policy_edits import Edit, edited
from pyroclast.api.queue import ALLOWED_NAMESPACES, MAX_RUNNING_JOBS, QUEUES, Queue
from pyroclast.client import objects
from pyroclast.kube import calls
from pyroclast.kube.errors import ConflictError

app = typer.Typer()

_TRIES = 10
_LOOKS, _BETWEEN_LOOKS = 4, 0.2
_MAY_BE_IGNORED = ("quota", "min-run-time", "preemptible", "max-priority")
_KEYS = {
    "per-user": policy.PER_USER,
    "quota": policy.GPU_QUOTA,
    "max-running-jobs": MAX_RUNNING_JOBS,
    "max-run-time": policy.MAX_RUN_TIME,
    "min-run-time": policy.MIN_RUN_TIME,
    "preemptible": policy.PREEMPTIBLE,
    "max-priority": policy.MAX_PRIORITY,
    "provisioning-class": policy.PROVISIONING_CLASS,
    "provisioning-parameters": policy.PROVISIONING_PARAMETERS,
    "allow-user": policy.ALLOWED_USERS,
    "allow-group": policy.ALLOWED_GROUPS,
    "allow-namespace": ALLOWED_NAMESPACES,
}
"""The annotation behind each flag."""
Setting = StrEnum("Setting", {flag: flag for flag in _KEYS})  # type: ignore[misc]


def _several(flag: str, metavar: str, help: str) -> object:
    return typer.Option(f"--{flag}", metavar=metavar, help=help, show_default=False)


Several = list[str] | None


@app.command("set")
@with_cluster
def set_command(
    cluster: Cluster,
    queue: QueueArgument = "",
    name: QueueName = "",
    per_user: Annotated[
        Several,
        _several(
            "per-user",
            "gpus=4,running=10",
            "Limits for each user. The keys are gpus, running, cpu and memory.",
        ),
    ] = None,
    quota: Annotated[
        Several,
        _several(
            "quota",
            "H100=4,A10=2",
            "The most GPUs of each model. gpus=N limits all models together.",
        ),
    ] = None,
    max_running_jobs: Annotated[
        int | None, typer.Option(min=0, help="How many Jobs may run at once.")
    ] = None,
    max_run_time: Annotated[
        str | None, typer.Option(metavar="30m", help="Work is ended after running this long.")
    ] = None,
    min_run_time: Annotated[
        str | None,
        typer.Option(metavar="10m", help="A pod is not evicted until it has run this long."),
    ] = None,
    preemptible: Annotated[
        bool | None, typer.Option(help="Whether its work may be evicted.", show_default=False)
    ] = None,
    max_priority: Annotated[
        str | None,
        name_option(
            PRIORITY_CLASSES,
            "--max-priority",
            help="The highest PriorityClass that its work may use.",
        ),
    ] = None,
    provisioning_class: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="Have gangs ask for new nodes with a ProvisioningRequest of this class.",
        ),
    ] = None,
    provisioning_parameters: Annotated[
        str | None, typer.Option(metavar="KEY=VALUE,...", help="Parameters of those requests.")
    ] = None,
    allow_user: Annotated[
        Several, _several("allow-user", "USER", "Let this user submit to the queue.")
    ] = None,
    allow_group: Annotated[
        Several, _several("allow-group", "GROUP", "Let this group submit to the queue.")
    ] = None,
    allow_namespace: Annotated[
        Several, _several("allow-namespace", "NAME", "Let this namespace use the queue.")
    ] = None,
    remove_user: Annotated[Several, _several("remove-user", "USER", "Undo --allow-user.")] = None,
    remove_group: Annotated[
        Several, _several("remove-group", "GROUP", "Undo --allow-group.")
    ] = None,
    remove_namespace: Annotated[
        Several, _several("remove-namespace", "NAME", "Undo --allow-namespace.")
    ] = None,
    unset: Annotated[
        list[Setting] | None,
        typer.Option(metavar="FLAG", help="Remove a setting, such as max-run-time."),
    ] = None,
) -> None:
    """Set a queue's limits and members. Other settings stay as they are.

    The value none removes a limit, as in --quota H100=none or --max-run-time none.
    """
    name = one_name(QUEUES, queue, name)
    values = {
        "max-running-jobs": None if max_running_jobs is None else str(max_running_jobs),
        "max-run-time": max_run_time,
        "min-run-time": min_run_time,
        "preemptible": None if preemptible is None else str(preemptible).lower(),
        "max-priority": max_priority,
        "provisioning-class": provisioning_class,
        "provisioning-parameters": provisioning_parameters,
    }
    edits = [
        *((flag, Edit.UNSET, "") for flag in unset or ()),
        *((flag, Edit.REPLACE, text) for flag, text in values.items() if text is not None),
        *(("per-user", Edit.MERGE, text) for text in per_user or ()),
        *(("quota", Edit.MERGE, text) for text in quota or ()),
    ]
    for flag, added, removed in (
        ("allow-user", allow_user, remove_user),
        ("allow-group", allow_group, remove_group),
        ("allow-namespace", allow_namespace, remove_namespace),
    ):
        edits += ((flag, Edit.ADD, text) for text in added or ())
        edits += ((flag, Edit.REMOVE, text) for text in removed or ())
    if not edits:
        raise CliError("name a setting to change, such as --quota H100=4; see --help")
    before = _store(cluster, name, edits)
    say(f"set queue {name} successfully")
    queue_policy.describe(cluster, name)
    if before.status.warnings or any(flag in _MAY_BE_IGNORED for flag, _, _ in edits):
        queue_policy.warn_of([_reviewed(cluster, before)])


def _reviewed(cluster: Cluster, before: Queue) -> Queue:
    """The queue once the scheduler has changed its warnings, or has had time to."""
    for _ in range(_LOOKS):
        time.sleep(_BETWEEN_LOOKS)
        queue = parse(objects.fetch(cluster, QUEUES, "", before.key), Queue)
        if queue.status.warnings != before.status.warnings:
            break
    return queue


def _store(cluster: Cluster, name: str, edits: Sequence[tuple[str, Edit, str]]) -> Queue:
    """Returns the queue as it was.

    The write fails if another has come between, so two administrators lose nothing.
    """
    for tries_left in reversed(range(_TRIES)):
        stored = parse(objects.fetch(cluster, QUEUES, "", name), Queue)
        changes = _changes(stored.metadata.annotations, edits)
        body = {"metadata": {"annotations": changes}}
        try:
            objects.send(cluster, calls.patch(QUEUES, stored, body, "", "merge", unchanged=True))
            break
        except ConflictError:
            if not tries_left:
                raise
    for flag in dict.fromkeys(flag for flag, _, _ in edits):
        if changes[_KEYS[flag]] == "":
            warn(f"that list is now empty, and lets nobody in; --unset {flag} removes it")
    return stored


def _changes(
    stored: dict[str, str], edits: Sequence[tuple[str, Edit, str]]
) -> dict[str, str | None]:
    changes: dict[str, str | None] = {}
    for flag, edit, text in edits:
        key = _KEYS[flag]
        try:
            changes[key] = edited(key, changes.get(key, stored.get(key)), edit, text)
        except ValueError as error:
            given = flag.replace("allow", "remove") if edit is Edit.REMOVE else flag
            raise CliError(f"--{given}: {error}") from None
    return changes
