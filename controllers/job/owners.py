"""The two steps of a Job that wait until its owner's status has recorded it."""

from controllers.cronjob.arrivals import is_new_run
from controllers.jobflow.status import lacks_outcome
from controllers.owned_jobs import controls
from pyroclast.api.cronjob import CRON_JOBS, CronJob
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job
from pyroclast.api.jobflow import JOB_FLOWS, JobFlow
from pyroclast.api.meta import Object, object_key
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


class Owners:
    """Queues a Job's key whenever its CronJob or JobFlow changes."""

    def __init__(self, runtime: Runtime, work: WorkQueue) -> None:
        self._work = work
        self._cron_jobs = runtime.informer(CRON_JOBS)
        self._flows = runtime.informer(JOB_FLOWS)
        self._by_owner = runtime.informer(JOBS).index(_owner_uid)
        self._cron_jobs.subscribe(self._cron_job_changed)
        self._flows.subscribe(self._flow_changed)

    def may_start(self, job: Job) -> bool:
        """A CronJob's Job starts only once `status.active` lists it, so one created late never
        does."""
        cron_job = self._cron_jobs.get(_owner_key(job))
        return not (cron_job and controls(cron_job, job) and is_new_run(cron_job, job))

    def may_expire(self, job: Job) -> bool:
        """A TTL must not delete a step's Job before the flow knows how it ended."""
        flow = self._flows.get(_owner_key(job))
        return not (flow and controls(flow, job) and lacks_outcome(flow, job))

    def _cron_job_changed(self, old: CronJob | None, new: CronJob | None) -> None:
        for job in self._jobs_of(new or old):
            if not job.status.state.phase:
                self._work.add(job.key)

    def _flow_changed(self, old: JobFlow | None, new: JobFlow | None) -> None:
        for job in self._jobs_of(new or old):
            if job.spec.ttl_seconds_after_finished is not None and job.phase in FINISHED_PHASES:
                self._work.add(job.key)

    def _jobs_of(self, owner: Object | None) -> list[Job]:
        return self._by_owner[owner.metadata.uid] if owner else []


def _owner_uid(job: Job) -> str | None:
    owner = job.metadata.controller
    return owner.uid if owner else None


def _owner_key(job: Job) -> str:
    owner = job.metadata.controller
    return object_key(job.metadata.namespace, owner.name) if owner else ""
