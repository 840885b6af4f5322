"""Finds the valid Commands for each object, and deletes the invalid ones.

The Job and Queue controllers carry out their own Commands, oldest first, and then delete them.
"""

from typing import Any

from pyroclast.api.command import COMMANDS, Command
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, Resource, object_key
from pyroclast.api.queue import QUEUES
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_RECHECK = 30.0
"""Seconds until a valid Command is checked again, in case its target has been deleted."""


class Inbox:
    """The Commands for objects of one kind. A new or finished one wakes its target in `work`."""

    def __init__(self, runtime: Runtime, resource: Resource[Any], work: WorkQueue) -> None:
        self._resource = resource
        self._work = work
        self._system_namespace = runtime.options.lease_namespace
        commands = runtime.informer(COMMANDS)
        self._by_target = commands.index(self._target_key)
        commands.subscribe(self._changed)

    def __getitem__(self, target: Object) -> list[Command]:
        """The Commands that await `target`, oldest first."""
        waiting = self._by_target[target.key]
        valid = [each for each in waiting if not objection(each, target, self._system_namespace)]
        return sorted(valid, key=lambda each: int(each.metadata.resource_version))

    def _target_key(self, command: Command) -> str | None:
        target = command.target
        if not target or not self._resource.is_target_of(target):
            return None
        if command.metadata.deletion_timestamp:
            return None
        namespace = command.metadata.namespace if self._resource.namespaced else ""
        return object_key(namespace, target.name)

    def _changed(self, old: Command | None, new: Command | None) -> None:
        for command in (old, new):
            if command and (key := self._target_key(command)):
                self._work.add(key)


def objection(command: Command, target: Object | None, system_namespace: str) -> str | None:
    """Why `command` may not act on the object that has its target's name, if it may not."""
    named = command.target
    if named is None or _kind_of(command) is None:
        return "its target is neither a Job nor a Queue"
    trusted = ("default", system_namespace)
    if QUEUES.is_target_of(named) and command.metadata.namespace not in trusted:
        return f"a Command for a Queue must be in namespace {' or '.join(trusted)}"
    if target is None or target.metadata.namespace not in ("", command.metadata.namespace):
        return f"{named.kind} {named.name} does not exist"
    if target.metadata.uid != named.uid:
        return f"target.uid is not that of today's {named.kind} {named.name}"
    return None


def _kind_of(command: Command) -> Resource[Any] | None:
    kinds: tuple[Resource[Any], ...] = (JOBS, QUEUES)
    named = command.target
    return next((kind for kind in kinds if named and kind.is_target_of(named)), None)


class Sweeper:
    """Deletes each Command that nothing will carry out, and says why."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._commands = runtime.informer(COMMANDS)
        self._work = WorkQueue("commands")
        self._commands.subscribe(lambda _, new: self._work.add(new.key) if new else None)

    async def run(self) -> None:
        await self._work.run(self._reconcile)

    async def _reconcile(self, key: str) -> float | None:
        runtime = self._runtime
        command = self._commands.get(key)
        if command is None or command.metadata.deletion_timestamp:
            return None
        why = objection(command, await self._target(command), runtime.options.lease_namespace)
        if why and await runtime.client.delete(COMMANDS, command):
            runtime.events.warning(COMMANDS, command, "CommandIgnored", f"Ignored: {why}")
        return None if why else _RECHECK

    async def _target(self, command: Command) -> Object | None:
        """Read from the server, as a cache may not yet hold a target made a moment ago."""
        kind, named = _kind_of(command), command.target
        if kind is None or named is None or not _is_name(named.name):
            return None
        return await self._runtime.client.get(kind, command.metadata.namespace, named.name)


def _is_name(text: str) -> bool:
    return text not in ("", ".", "..") and not {"/", "%"} & set(text)


def register(runtime: Runtime) -> None:
    runtime.add_worker(Sweeper(runtime).run)
