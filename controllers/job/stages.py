"""What the scheduler must know of the tasks that `dependsOn` holds back."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from controllers.job.lifecycle import gang_size
from controllers.job.plugins.mpi import Mpi
from pyroclast.api.job import Job, JobAction, JobEvent, Task
from pyroclast.api.pod import PodTemplate
from pyroclast.api.stages import Stage


def later_stages(
    job: Job, plugins: Iterable[object], template_of: Callable[[Task], PodTemplate]
) -> list[Stage]:
    needs = {t.name: t.depends_on for t in job.spec.tasks if t.depends_on and t.depends_on.name}
    launchers = {each.arguments.master for each in plugins if isinstance(each, Mpi)}
    if not launchers and "ssh" in job.spec.plugins:
        # An MPI Job without the mpi plugin: a stage logs in to the one before, and ends the Job.
        launchers = {task.name for task in job.spec.tasks if _completes_the_job(task)}
    return [
        Stage(
            task.name,
            min(task.minimum, gang_size(job)),
            _for_placing(template_of(task)),
            sorted(needed.name),
            needed.name if task.name in launchers and needed.iteration != "any" else [],
        )
        for task in job.spec.tasks
        if (needed := needs.get(task.name)) and task.minimum
    ]


def _completes_the_job(task: Task) -> bool:
    return any(
        JobEvent.TASK_COMPLETED in policy.all_events and policy.action == JobAction.COMPLETE_JOB
        for policy in task.policies
    )


def _for_placing(template: PodTemplate) -> PodTemplate:
    """Volumes are left out, since some of their claims are made only with the pod."""
    return replace(template, spec=replace(template.spec, volumes=[], node_name=""))
