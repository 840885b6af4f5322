"""Carries out each JobFlow's plan."""

import time

from controllers import metrics
from controllers.jobflow.plan import Observed, plan
from controllers.owned_jobs import OwnedJobs, write_status
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES, JobFlow, JobTemplate
from pyroclast.api.meta import Json, object_key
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

    async def run(self) -> None:
        await self._queue.run(self._reconcile, workers=3)

    def _template_changed(self, old: JobTemplate | None, new: JobTemplate | None) -> None:
        if new and (old is None or old.spec != new.spec):
            for flow in self._by_namespace[new.metadata.namespace]:
                if any(step.name == new.metadata.name for step in flow.spec.flows):
                    self._queue.add(flow.key)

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
            if todo.status.state.phase != flow.status.state.phase:
                metrics.count_flow_phase(namespace, todo.status.state.phase)
        for job in todo.delete:
            await self._runtime.client.delete(JOBS, job)
        await self._create(flow, todo.create)
        return _RECHECK_SECONDS if todo.warnings else None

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
