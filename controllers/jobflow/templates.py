"""Keeps each JobTemplate's list of the Jobs made from it."""

from controllers.owned_jobs import write_status
from pyroclast.api.job import JOBS, Job
from pyroclast.api.jobflow import CREATED_BY_TEMPLATE, JOB_TEMPLATES, JobTemplate, JobTemplateStatus
from pyroclast.api.meta import object_key
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


def template_key(job: Job) -> str | None:
    """The template that a Job says it came from. It cannot name one in another namespace."""
    namespace, _, name = job.metadata.annotations.get(CREATED_BY_TEMPLATE, "").partition(".")
    return object_key(namespace, name) if name and namespace == job.metadata.namespace else None


def template_status(jobs: list[Job]) -> JobTemplateStatus:
    return JobTemplateStatus(sorted(job.metadata.name for job in jobs))


class JobTemplateController:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._queue = WorkQueue("jobtemplates")
        self._templates = runtime.informer(JOB_TEMPLATES)
        self._templates.subscribe(self._template_changed)
        jobs = runtime.informer(JOBS)
        self._jobs = jobs.index(template_key)
        jobs.subscribe(self._job_changed)

    async def run(self) -> None:
        await self._queue.run(self._reconcile)

    def _template_changed(self, _old: JobTemplate | None, new: JobTemplate | None) -> None:
        if new:
            self._queue.add(new.key)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        before, after = (template_key(job) if job else None for job in (old, new))
        if before != after:
            for key in filter(None, (before, after)):
                self._queue.add(key)

    async def _reconcile(self, key: str) -> None:
        template, status = self._templates.get(key), template_status(self._jobs[key])
        if template and template.status != status:
            await write_status(self._runtime, JOB_TEMPLATES, template, status)
