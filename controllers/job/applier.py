"""Carries out a Job's plan. Each write's result goes straight into the cache."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Iterable
from typing import Any

import msgspec

from controllers import metrics
from controllers.job import owned_objects
from controllers.job.blueprint import Blueprint
from controllers.job.job_pods import pod_name
from controllers.job.plan import Plan
from controllers.job.problem import JobError, Notice, reported
from controllers.job.record import Slot
from controllers.job.volumes import claims
from controllers.patches import difference
from pyroclast.api import names
from pyroclast.api.command import COMMANDS
from pyroclast.api.job import JOBS, Job, JobStatus
from pyroclast.api.meta import Json, Object, Resource, to_json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.kube import calls
from pyroclast.kube.errors import AlreadyExistsError, NotFoundError, ReplacedError
from pyroclast.process.runtime import Runtime

_WAVE = 32


class Applier:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._runtime = runtime
        self._jobs = runtime.informer(JOBS)
        self._groups = runtime.informer(POD_GROUPS)
        self._pods = runtime.informer(PODS)

    async def store(self, job: Job, steps: Plan) -> Job:
        stored = await store_status(self._runtime, job, steps.status, steps.events, steps.warning)
        return msgspec.structs.replace(stored, spec=job.spec)

    async def remove(self, job: Job, group: PodGroup | None, steps: Plan, sent: set[str]) -> None:
        """Make the plan's deletions. `sent` holds the UIDs that are deleted but still in the
        cache."""
        targets: list[tuple[Resource[Any], Object]] = [(PODS, pod) for pod in steps.delete_pods]
        if steps.spent_command:
            targets.append((COMMANDS, steps.spent_command))
        if group and steps.delete_group:
            targets.append((POD_GROUPS, group))
        sent &= {target.metadata.uid for _, target in targets}
        targets = [each for each in targets if each[1].metadata.uid not in sent]
        # The group goes last: without it, a new scheduler cannot tell whose limits the pods use.
        await in_waves(self._delete(*each, sent) for each in targets if each[1] is not group)
        await in_waves(self._delete(*each, sent) for each in targets if each[1] is group)
        if steps.delete_job:
            await self._client.delete(JOBS, job, propagationPolicy="Foreground")

    async def amend(self, job: Job, steps: Plan) -> Job:
        """Write to the Job itself: its forwarding mark, and the names of its generated claims."""
        if steps.annotate_job:
            with reported("JobStatusError", "annotate the Job"):
                body = {"metadata": {"annotations": steps.annotate_job}}
                stored = await self._client.patch(JOBS, job, body)
            self._jobs.remember(stored)
            job = msgspec.structs.replace(job, metadata=stored.metadata)
        naming = [
            {"op": "add", "path": f"/spec/volumes/{at}/volumeClaimName", "value": claim.name}
            for at, claim in enumerate(claims(job))
            if not job.spec.volumes[at].volume_claim_name
        ]
        if naming:
            with reported("PVCError", "record the names of its claims"):
                await self._name_claims(job, naming)
        return job

    async def write_group(self, group: PodGroup | None, steps: Plan) -> None:
        with reported("PodGroupError", f"{'update' if group else 'create'} its PodGroup"):
            if steps.create_group:
                with self._client.rush.starting_work():
                    created = await self._client.create(POD_GROUPS, steps.create_group)
                self._groups.remember(created)
            elif group and steps.patch_group:
                patched = await self._client.patch(POD_GROUPS, group, steps.patch_group)
                self._groups.remember(patched)

    async def create_pods(
        self, job: Job, blueprint: Blueprint, group: PodGroup, slots: list[Slot], *, wary: bool
    ) -> None:
        """Create pods in batches, and skip the rest of a task after its first refusal.

        If `wary`, the first batch is a single pod, and the size doubles with each success.
        """
        refusals: dict[str, BaseException] = {}
        size = 1 if wary else _WAVE
        while slots:
            wave = slots[:size]
            creations = (self._create_pod(job, blueprint, group, slot) for slot in wave)
            results = await asyncio.gather(*creations, return_exceptions=True)
            for slot, error in zip(wave, results, strict=True):
                if error:
                    refusals.setdefault(slot.task, error)
            slots = [slot for slot in slots[size:] if slot.task not in refusals]
            size = size if any(results) else min(size * 2, _WAVE)
        if refusals:
            raise next(iter(refusals.values()))

    async def _create_pod(
        self, job: Job, blueprint: Blueprint, group: PodGroup, slot: Slot
    ) -> None:
        name = pod_name(job, slot)
        with reported("FailedCreate", f"create pod {name}"), self._client.rush.starting_work():
            try:
                pod = await self._client.create(PODS, blueprint.pod(job, slot, group.metadata.name))
            except AlreadyExistsError:
                found = await self._client.get(PODS, job.metadata.namespace, name)
                if found and owned_objects.owns(job, found):
                    return  # an earlier try's reply was lost; the watch brings the pod
                message = f"Cannot create pod {name}: a pod of another owner has that name"
                raise JobError("FailedCreate", message) from None
        self._pods.remember(pod)
        if not job.status.version and not job.status.retry_count:
            metrics.POD_CREATION_LATENCY.observe(1000 * (time.time() - job.metadata.created))

    async def _delete(self, resource: Resource[Any], target: Object, sent: set[str]) -> None:
        """A pod that the scheduler released is deleted only if unchanged: it may have succeeded
        since."""
        meta = target.metadata
        guard = {"uid": meta.uid}
        if names.RELEASED in meta.annotations:
            guard["resourceVersion"] = meta.resource_version
        call = calls.delete(resource, target, {"preconditions": guard})
        with (
            reported("FailedDelete", f"delete {resource.kind} {meta.name}"),
            contextlib.suppress(NotFoundError, ReplacedError),
        ):
            await self._client.send(call)
            sent.add(meta.uid)

    async def _name_claims(self, job: Job, operations: list[Json]) -> None:
        """Write the PVC names into `spec.volumes`, then give up ownership of that field.

        Otherwise the user's next server-side apply would conflict with this write.
        """
        call = calls.patch(JOBS, job, operations, "", "json", unchanged=False)
        answer = await self._client.send(call)
        stored = msgspec.json.decode(answer, type=Job)
        managers = msgspec.json.decode(answer)["metadata"].get("managedFields", [])
        if any(each["operation"] == "Apply" for each in managers):
            others = [each for each in managers if not _holds_volumes(each)]
            body = {"metadata": {"managedFields": others}}
            stored = await self._client.patch(JOBS, stored, body)
        self._jobs.remember(stored)


def _holds_volumes(manager: Json) -> bool:
    return "f:volumes" in manager.get("fieldsV1", {}).get("f:spec", {})


async def store_status(
    runtime: Runtime, job: Job, status: JobStatus, events: list[Notice], warning: Notice | None
) -> Job:
    """Write the status, unless the Job changed since the plan was made. Then record the events."""
    body = {"status": difference(to_json(job.status), to_json(status))}
    stored = await runtime.client.patch(JOBS, job, body, sub="status", unchanged=True)
    runtime.informer(JOBS).remember(stored)
    for event in events:
        runtime.events.normal(JOBS, job, *event)
    if warning:
        runtime.events.warning(JOBS, job, *warning)
    if stored.phase != job.phase:
        metrics.count_phase(stored)
    return stored


async def in_waves(steps: Iterable[Awaitable[None]]) -> None:
    """Take steps a few at a time, and none after the wave in which one fails.

    That whole wave ends before the failure is raised, so that no step outlives its pass.
    """
    remaining = iter(steps)
    while wave := list(itertools.islice(remaining, _WAVE)):
        for result in await asyncio.gather(*wave, return_exceptions=True):
            if result:
                raise result
