"""Carries out an array's plan. Each write's result goes straight into the cache."""

from controllers.array.plan import Plan
from controllers.array.trial_job import trial_job
from controllers.job.applier import in_waves
from controllers.job.problem import reported
from pyroclast.api import arrays
from pyroclast.api.command import COMMANDS
from pyroclast.api.job import JOBS, Job
from pyroclast.kube.errors import AlreadyExistsError
from pyroclast.process.runtime import Runtime


class Applier:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._jobs = runtime.informer(JOBS)

    async def remove(self, array: Job, steps: Plan, sent: set[str]) -> None:
        """`sent` holds the UIDs of trials that are deleted but still in the cache."""
        if steps.spent_command:
            await self._client.delete(COMMANDS, steps.spent_command)
        sent &= {job.metadata.uid for job in (*steps.stale, *steps.prune)}
        # A stale Job keeps its name until its pods are gone, so the next run cannot meet them.
        await in_waves(self._delete(job, sent, "Foreground") for job in steps.stale)
        await in_waves(self._delete(job, sent) for job in steps.prune)
        if steps.delete_array:
            # Only if it is unchanged: somebody may just have asked for a retry.
            meta = array.metadata
            guard = {"uid": meta.uid, "resourceVersion": meta.resource_version}
            await self._client.delete(
                JOBS, array, propagationPolicy="Foreground", preconditions=guard
            )

    async def reprioritize(self, array: Job, steps: Plan) -> None:
        await in_waves(self._reprioritize(array, job) for job in steps.reprioritize)

    async def create(self, array: Job, steps: Plan, *, wary: bool) -> None:
        """If `wary`, the others are tried only once the first has been accepted."""
        first = 1 if wary else 0
        for indexes in (steps.create[:first], steps.create[first:]):
            await in_waves(self._create(array, index) for index in indexes)

    async def _create(self, array: Job, index: int) -> None:
        with reported(
            "FailedCreate", f"create trial {arrays.trial_name(array.metadata.name, index)}"
        ):
            try:
                self._jobs.remember(await self._client.create(JOBS, trial_job(array, index)))
            except AlreadyExistsError:
                return  # the watch will show whose it is

    async def _reprioritize(self, array: Job, trial: Job) -> None:
        body = {"spec": {"priorityClassName": array.spec.priority_class_name or None}}
        with reported("FailedUpdate", f"change the priority of trial {trial.metadata.name}"):
            self._jobs.remember(await self._client.patch(JOBS, trial, body))

    async def _delete(self, trial: Job, sent: set[str], policy: str = "Background") -> None:
        if trial.metadata.uid not in sent:
            with reported("FailedDelete", f"delete trial {trial.metadata.name}"):
                await self._client.delete(JOBS, trial, propagationPolicy=policy)
            sent.add(trial.metadata.uid)
