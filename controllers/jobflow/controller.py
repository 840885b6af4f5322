"""Carries out each JobFlow's plan."""

import json
import time

from controllers.jobflow.plan import OUTCOME_FINALIZER, Observed, is_held, plan
from controllers.owned_jobs import OwnedJobs, controls, write_status
from pyroclast.api.job import JOBS, Job
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES, JobFlow, JobTemplate
from pyroclast.api.meta import Json, object_key
from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_RECHECK_SECONDS = 15
"""For a step that waits on something unwatched, such as another's Job with its name."""


class JobFlowController:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._queue = WorkQueue("jobflows")
        self._flows = runtime.informer(JOB_FLOWS)
        self._by_namespace = self._flows.index(lambda flow: flow.metadata.namespace)
        self._jobs = OwnedJobs(runtime, JOB_FLOWS, self._queue)
        self._templates = runtime.informer(JOB_TEMPLATES)
        self._templates.subscribe(self._template_changed)
        self._orphans = WorkQueue("jobflow-orphans")
        runtime.informer(JOBS).subscribe(self._job_changed)

    async def run(self) -> None:
        await self._queue.run(self._reconcile, workers=3)

    async def release_orphans(self) -> None:
        await self._orphans.run(self._release_orphan)

    def _template_changed(self, old: JobTemplate | None, new: JobTemplate | None) -> None:
        if new and (old is None or old.spec != new.spec):
            for flow in self._by_namespace[new.metadata.namespace]:
                if any(step.name == new.metadata.name for step in flow.spec.flows):
                    self._queue.add(flow.key)

    def _job_changed(self, _old: Job | None, job: Job | None) -> None:
        if job and job.metadata.deletion_timestamp and is_held(job):
            self._orphans.add(job.key)

    async def _release_orphan(self, key: str) -> float | None:
        """Let go of a deleted Job that has no flow left to record it."""
        job = self._runtime.informer(JOBS).get(key)
        if job is None or not is_held(job):
            return None
        if any(controls(flow, job) for flow in self._by_namespace[job.metadata.namespace]):
            return 1  # its flow releases it, unless the flow is deleted first
        await self._release(job)
        return None

    async def _reconcile(self, key: str) -> float | None:
        flow = self._flows.get(key)
        if flow is None:
            return None
        namespace = flow.metadata.namespace
        observed = Observed(
            flow,
            self._jobs.of(flow),
            lambda name: self._templates.get(object_key(namespace, name)),
            self._jobs.names_in(namespace),
        )
        todo = plan(observed, time.time())
        for reason, message in todo.warnings:
            self._runtime.events.warning(JOB_FLOWS, flow, reason, message)
        if todo.status != flow.status:
            await write_status(self._runtime, JOB_FLOWS, flow, todo.status)
        for job in todo.release:
            await self._release(job)
        for job in todo.delete:
            await self._runtime.client.delete(JOBS, job)
        await self._create(flow, todo.create)
        return _RECHECK_SECONDS if todo.warnings else None

    async def _release(self, job: Job) -> None:
        client, meta = self._runtime.client, job.metadata
        stored = json.loads(await client.send(calls.get(JOBS, meta.namespace, meta.name)))
        finalizers = stored["metadata"].get("finalizers", [])
        change = {
            "finalizers": [each for each in finalizers if each != OUTCOME_FINALIZER],
            "annotations": {OUTCOME_FINALIZER: None},
        }
        await client.patch(JOBS, job, {"metadata": change}, unchanged=True)

    async def _create(self, flow: JobFlow, bodies: list[Json]) -> None:
        """One refused step does not hold back the others."""
        failure = None
        for body in bodies:
            try:
                await self._jobs.create(flow, body)
            except KubeError as error:
                failure = error
        if failure:
            raise failure
