"""Carries out each CronJob's plan."""

import time

from controllers.cronjob.plan import Observed, plan
from controllers.owned_jobs import OwnedJobs, write_status
from pyroclast.api.cronjob import CRON_JOBS, CronJob
from pyroclast.api.job import JOBS
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_LONGEST_SLEEP = 60
"""Timers count elapsed time, so wake often enough to notice that the clock was set."""


class CronJobController:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._queue = WorkQueue("cronjobs")
        self._cron_jobs = runtime.informer(CRON_JOBS)
        self._jobs = OwnedJobs(runtime, CRON_JOBS, self._queue)
        self._unanswered: dict[str, str] = {}
        """By CronJob, the name of a Job whose create call failed, though it may have been
        stored."""

    async def run(self) -> None:
        await self._queue.run(self._reconcile, workers=3)

    async def _reconcile(self, key: str) -> float | None:
        cron_job = self._cron_jobs.get(key)
        if cron_job is None:
            self._unanswered.pop(key, None)
            return None
        await self._settle(cron_job)
        taken = self._jobs.names_in(cron_job.metadata.namespace)
        todo = plan(Observed(cron_job, self._jobs.of(cron_job), taken), time.time())
        client = self._runtime.client
        for reason, message in todo.warnings:
            self._runtime.events.warning(CRON_JOBS, cron_job, reason, message)
        if todo.status != cron_job.status:
            await write_status(self._runtime, CRON_JOBS, cron_job, todo.status)
        for job in todo.refuse:
            # Delete only this version: the request could arrive late, after the Job has started.
            seen = {"uid": job.metadata.uid, "resourceVersion": job.metadata.resource_version}
            await client.delete(JOBS, job, preconditions=seen)
        for job in (*todo.trim, *todo.replace):
            await client.delete(JOBS, job)
        if todo.create:
            self._unanswered[key] = todo.create["metadata"]["name"]
            await self._jobs.create(cron_job, todo.create)
            del self._unanswered[key]
        if todo.wake_at is None:
            return None
        return min(max(todo.wake_at - time.time(), 0.01), _LONGEST_SLEEP)

    async def _settle(self, cron_job: CronJob) -> None:
        """After a failed create, ask the API server whether the Job exists after all.

        The watch may not show it yet, and the next run could then start beside it.
        """
        if name := self._unanswered.get(cron_job.key):
            if job := await self._runtime.client.get(JOBS, cron_job.metadata.namespace, name):
                self._runtime.informer(JOBS).remember(job)
            del self._unanswered[cron_job.key]
