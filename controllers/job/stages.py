"""What the scheduler must know of a Job's pods that do not exist yet."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from controllers.job.lifecycle import gang_size
from controllers.job.plugins.mpi import Mpi
from pyroclast.api.job import Job, JobAction, JobEvent, Task
from pyroclast.api.pod import PodTemplate
from pyroclast.api.stages import LONGEST_FIRST_STAGE, MOST_IN_FIRST_STAGE, Stage, encode_stages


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


def first_stage(job: Job, template_of: Callable[[Task], PodTemplate]) -> str:
    """The text of `FIRST_STAGE`, with only those pods that the gang cannot start without."""
    tasks, size = job.spec.tasks, gang_size(job)
    if len(tasks) > 1 and size < sum(task.minimum for task in tasks):
        return ""
    first = [t for t in tasks if t.minimum and not (t.depends_on and t.depends_on.name)]
    if not 0 < len(first) <= MOST_IN_FIRST_STAGE:
        return ""
    counts = [size] if len(tasks) == 1 else [task.minimum for task in first]
    large = sum(counts) > MOST_IN_FIRST_STAGE
    stages = [
        Stage(task.name, 1 if large else count, _briefly(_for_placing(template_of(task))))
        for task, count in zip(first, counts, strict=True)
    ]
    text = encode_stages(stages)
    return text if len(text) <= LONGEST_FIRST_STAGE else ""


def _briefly(template: PodTemplate) -> PodTemplate:
    """Its labels matter only to its own rules about other pods."""
    spec = template.spec
    if spec.affinity or spec.topology_spread_constraints:
        return template
    return replace(template, metadata=replace(template.metadata, labels={}))


def _completes_the_job(task: Task) -> bool:
    return any(
        JobEvent.TASK_COMPLETED in policy.all_events and policy.action == JobAction.COMPLETE_JOB
        for policy in task.policies
    )


def _for_placing(template: PodTemplate) -> PodTemplate:
    """Volumes are left out, since some of their claims are made only with the pod."""
    return replace(template, spec=replace(template.spec, volumes=[], node_name=""))
