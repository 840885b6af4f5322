"""What the CronJob and JobFlow controllers share: an owner's Jobs, and writing its status."""

from collections.abc import Callable
from typing import Any

import msgspec

from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, Object, Resource, object_key, to_json
from pyroclast.kube.errors import AlreadyExistsError, ApiError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


class OwnedJobs:
    """Queues an owner's key whenever it, or a Job that it controls, changes."""

    def __init__(self, runtime: Runtime, owners: Resource[Any], queue: WorkQueue) -> None:
        self._runtime = runtime
        self._owners = owners
        self._queue = queue
        self._jobs = runtime.informer(JOBS)
        self.by_owner_key = self._jobs.index(self._owner_key)
        """Includes the Jobs of an earlier owner of that name."""
        self._jobs.subscribe(self._job_changed)
        runtime.informer(owners).subscribe(self._owner_changed)

    def of(self, owner: Object) -> list[Job]:
        return [job for job in self.by_owner_key[owner.key] if controls(owner, job)]

    def names_in(self, namespace: str) -> Callable[[str], bool]:
        return lambda name: self._jobs.get(object_key(namespace, name)) is not None

    async def create(self, owner: Object, body: Json) -> None:
        """A refusal is reported on the owner, and raised so that it is tried again."""
        name, events = body["metadata"]["name"], self._runtime.events
        try:
            self._jobs.remember(await self._runtime.client.create(JOBS, body))
        except ApiError as error:
            if not isinstance(error, AlreadyExistsError):
                message = f"Cannot create Job {name}: {error}"
                events.warning(self._owners, owner, "FailedCreate", message)
            raise
        events.normal(self._owners, owner, "SuccessfulCreate", f"Created Job {name}")

    def _owner_key(self, job: Job) -> str | None:
        owner = job.metadata.controller
        if owner is None or not self._owners.is_target_of(owner):
            return None
        return object_key(job.metadata.namespace, owner.name)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        for job in (old, new):
            if job and (key := self._owner_key(job)):
                self._queue.add(key)

    def _owner_changed(self, old: Object | None, new: Object | None) -> None:
        if owner := new or old:
            self._queue.add(owner.key)


def controls(owner: Object, job: Job) -> bool:
    reference = job.metadata.controller
    return reference is not None and reference.uid == owner.metadata.uid


async def write_status(
    runtime: Runtime, resource: Resource[Any], owner: Object, status: msgspec.Struct
) -> None:
    """Replace the status only if the object is unchanged, so that a stale copy overwrites
    nothing."""
    change = [{"op": "add", "path": "/status", "value": to_json(status)}]
    written = await runtime.client.patch(
        resource, owner, change, sub="status", kind="json", unchanged=True
    )
    runtime.informer(resource).remember(written)
