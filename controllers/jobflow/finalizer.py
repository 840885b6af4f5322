"""Removes the finalizer that earlier versions put on a step's Job.

Once the controllers were uninstalled, it would block the deletion of that Job.
"""

import json

from controllers.jobflow.status import lacks_outcome
from controllers.owned_jobs import controls
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.names import FLOW_OUTCOME
from pyroclast.kube import calls
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


class FinalizerRemover:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._queue = WorkQueue("jobflow-finalizers")
        self._flows = runtime.informer(JOB_FLOWS)
        self._jobs = runtime.informer(JOBS)
        self._jobs.subscribe(self._job_changed)

    async def run(self) -> None:
        await self._queue.run(self._lift)

    def _job_changed(self, _old: Job | None, job: Job | None) -> None:
        if job and FLOW_OUTCOME in job.metadata.annotations:
            self._queue.add(job.key)

    async def _lift(self, key: str) -> float | None:
        job = self._jobs.get(key)
        if job is None or FLOW_OUTCOME not in job.metadata.annotations:
            return None
        flows = (flow for flow in self._flows.objects.values() if controls(flow, job))
        if job.phase in FINISHED_PHASES and any(lacks_outcome(flow, job) for flow in flows):
            return 1
        meta = job.metadata
        stored = json.loads(await self._client.send(calls.get(JOBS, meta.namespace, meta.name)))
        finalizers = stored["metadata"].get("finalizers", [])
        change = {
            "finalizers": [each for each in finalizers if each != FLOW_OUTCOME],
            "annotations": {FLOW_OUTCOME: None},
        }
        await self._client.patch(JOBS, job, {"metadata": change}, unchanged=True)
        return None
