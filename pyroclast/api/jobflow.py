"""JobTemplate, a Job's spec kept for reuse, and JobFlow, a graph of Jobs made from templates."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import msgspec

from pyroclast.api.job import JobSpec, TaskState
from pyroclast.api.meta import Column, Json, Model, Object, Resource, doc

# Labels and annotations of a flow's Jobs. Each value is `<namespace>.<name>`.
CREATED_BY_TEMPLATE = "volcano.sh/createdByJobTemplate"
CREATED_BY_FLOW = "volcano.sh/createdByJobFlow"
PROBE_PHASES = ("Running", "Succeeded", "Completed")
"""What a probe may ask of a task. The last two mean the same."""


class JobTemplateStatus(Model):
    job_depends_on_list: Annotated[list[str], doc("The Jobs made from this template.")] = []


class JobTemplate(Object):
    """The spec of a Job, for the steps of JobFlows."""

    spec: Annotated[JobSpec, doc("What each Job runs.")] = msgspec.field(default_factory=JobSpec)
    status: Annotated[JobTemplateStatus, doc("Where the template is used.")] = msgspec.field(
        default_factory=JobTemplateStatus
    )


class FlowPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEED = "Succeed"
    FAILED = "Failed"


class HttpHeader(Model):
    name: Annotated[str, doc("Name of the header.")] = ""
    value: Annotated[str, doc("Its value.")] = ""


class HttpProbe(Model):
    task_name: Annotated[str, doc("The task to call.", maxLength=253)] = ""
    path: Annotated[str, doc("The path to get.")] = ""
    port: Annotated[int, doc("The port to call.", minimum=0, maximum=65535)] = 0
    http_header: Annotated[HttpHeader | None, doc("A header to send.")] = None


class TcpProbe(Model):
    task_name: Annotated[str, doc("The task to call.", maxLength=253)] = ""
    port: Annotated[int, doc("The port to call.", required=True, minimum=0, maximum=65535)] = 0


class TaskProbe(Model):
    task_name: Annotated[str, doc("A task of the targets.", maxLength=253)] = ""
    phase: Annotated[str, doc("What its pods must reach: Running or Succeeded.", maxLength=63)] = ""


class Probe(Model):
    http_get_list: Annotated[
        list[HttpProbe], doc("Refused: the controllers do not call into pods.")
    ] = []
    tcp_socket_list: Annotated[
        list[TcpProbe], doc("Refused: the controllers do not call into pods.")
    ] = []
    task_status_list: Annotated[
        list[TaskProbe], doc("A target with these tasks is ready once they reach these phases.")
    ] = []


class StepDependencies(Model):
    targets: Annotated[list[str], doc("Steps that must complete before this one starts.")] = []
    probe: Annotated[Probe | None, doc("Lets the step start before its targets end.")] = None


class StepPatch(Model):
    # Not a JobSpec, whose defaults would be filled in and then override the template.
    job_spec: Annotated[
        Json, doc("Job fields to merge over the template's. Tasks and containers merge by name.")
    ] = {}


class Step(Model):
    name: Annotated[str, doc("The JobTemplate to run.", required=True, minLength=1)] = ""
    depends_on: Annotated[StepDependencies | None, doc("What the step waits for.")] = None
    patch: Annotated[StepPatch | None, doc("Changes to the template, for this step.")] = None

    @property
    def targets(self) -> list[str]:
        return self.depends_on.targets if self.depends_on else []

    @property
    def probe(self) -> Probe:
        return (self.depends_on and self.depends_on.probe) or Probe()


class JobFlowSpec(Model):
    flows: Annotated[list[Step], doc("The steps, each run as the Job `<flow>-<step>`.")] = []
    job_retain_policy: Annotated[
        str, doc("`delete` removes the Jobs once all have completed.", enum=["retain", "delete"])
    ] = ""


class StateSpan(Model):
    state: Annotated[str, doc("A phase of the Job.")] = ""
    start_timestamp: Annotated[datetime | None, doc("When it began.")] = None
    end_timestamp: Annotated[datetime | None, doc("When it ended.")] = None


class StepStatus(Model):
    name: Annotated[str, doc("Name of the Job.")] = ""
    state: Annotated[str, doc("Its phase.")] = ""
    start_timestamp: Annotated[datetime | None, doc("When it was created.")] = None
    end_timestamp: Annotated[datetime | None, doc("When it finished.")] = None
    restart_count: Annotated[int, doc("Restarts that it has spent.", minimum=0)] = 0
    running_histories: Annotated[list[StateSpan], doc("Its phases so far, latest last.")] = []


class StepCondition(Model):
    phase: Annotated[str, doc("The Job's phase.")] = ""
    create_time: Annotated[datetime | None, doc("When it was created.")] = None
    running_duration: Annotated[str, doc("Time from its creation to its end.")] = ""
    task_status_count: Annotated[dict[str, TaskState], doc("Its pod counts by task.")] = {}


class FlowState(Model):
    phase: Annotated[str, doc(f"One of {', '.join(FlowPhase)}.")] = ""


class JobFlowStatus(Model):
    state: Annotated[FlowState, doc("The current phase.")] = msgspec.field(
        default_factory=FlowState
    )
    pending_jobs: Annotated[list[str], doc("Its Jobs that are pending.")] = []
    running_jobs: Annotated[list[str], doc("Its Jobs that are running.")] = []
    failed_jobs: Annotated[list[str], doc("Its Jobs that failed.")] = []
    completed_jobs: Annotated[list[str], doc("Its Jobs that completed.")] = []
    terminated_jobs: Annotated[list[str], doc("Its Jobs that were terminated.")] = []
    un_know_jobs: Annotated[list[str], doc("Its Jobs in any other phase.")] = []
    job_status_list: Annotated[list[StepStatus], doc("The history of each Job.")] = []
    conditions: Annotated[dict[str, StepCondition], doc("The state of each Job, by name.")] = {}


class JobFlow(Object):
    """Jobs that run in the order of their dependencies."""

    spec: Annotated[JobFlowSpec, doc("The steps.")] = msgspec.field(default_factory=JobFlowSpec)
    status: Annotated[JobFlowStatus, doc("Where the flow stands.")] = msgspec.field(
        default_factory=JobFlowStatus
    )

    def job_name(self, step: str) -> str:
        return f"{self.metadata.name}-{step}"


JOB_TEMPLATES = Resource(
    "flow.volcano.sh/v1alpha1",
    "JobTemplate",
    "jobtemplates",
    JobTemplate,
    short_names=("jt",),
    status_subresource=True,
)
JOB_FLOWS = Resource(
    "flow.volcano.sh/v1alpha1",
    "JobFlow",
    "jobflows",
    JobFlow,
    short_names=("jf",),
    columns=(
        Column("Status", "string", ".status.state.phase"),
        Column("Age", "date", ".metadata.creationTimestamp"),
    ),
    status_subresource=True,
)


def waits_for(steps: list[Step]) -> dict[str, list[str]]:
    """The targets of each step. One that is written twice has those of both entries."""
    targets: dict[str, list[str]] = {}
    for step in steps:
        targets.setdefault(step.name, []).extend(step.targets)
    return targets
