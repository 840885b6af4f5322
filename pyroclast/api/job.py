"""Job: tasks of pods that start as a gang and follow lifecycle policies."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import msgspec

from pyroclast.api import names
from pyroclast.api.meta import AGE, Column, Json, Model, Object, Resource, doc
from pyroclast.api.podgroup import NetworkTopology

DEFAULT_MAX_RETRY = 3


class JobPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    ABORTING = "Aborting"
    ABORTED = "Aborted"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    TERMINATING = "Terminating"
    TERMINATED = "Terminated"
    FAILED = "Failed"


FINISHED_PHASES = frozenset({JobPhase.COMPLETED, JobPhase.TERMINATED, JobPhase.FAILED})
START_FAILED = "StartFailed"
"""The reason of a Job that failed because kubelet could not start one of its pods."""


class JobEvent(StrEnum):
    """The events that a policy may name."""

    ANY = "*"
    POD_PENDING = "PodPending"
    POD_FAILED = "PodFailed"
    POD_EVICTED = "PodEvicted"
    TASK_COMPLETED = "TaskCompleted"
    TASK_FAILED = "TaskFailed"
    UNKNOWN = "Unknown"
    JOB_UPDATED = "JobUpdated"


class JobAction(StrEnum):
    """The actions that a policy or a Command may name."""

    ABORT_JOB = "AbortJob"
    RESTART_JOB = "RestartJob"
    RESTART_TASK = "RestartTask"
    RESTART_POD = "RestartPod"
    RESTART_PARTITION = "RestartPartition"
    TERMINATE_JOB = "TerminateJob"
    COMPLETE_JOB = "CompleteJob"
    RESUME_JOB = "ResumeJob"


class Policy(Model):
    action: Annotated[str, doc(f"What to do: {', '.join(JobAction)}.")] = ""
    event: Annotated[str, doc(f"When to do it: {', '.join(JobEvent)}.")] = ""
    events: Annotated[list[str], doc("Several events with the same action.")] = []
    exit_code: Annotated[int | None, doc("A container's exit code, instead of an event.")] = None
    timeout: Annotated[str, doc("How long the cause must last before acting, such as 5m.")] = ""

    @property
    def all_events(self) -> list[str]:
        return [*self.events, self.event] if self.event else self.events


class DependsOn(Model):
    name: Annotated[list[str], doc("Tasks that must be ready before this one is created.")] = []
    iteration: Annotated[str, doc("`all` of them (the default), or `any` one.")] = ""


class PartitionPolicy(Model):
    total_partitions: Annotated[
        int, doc("How many partitions the task has.", required=True, minimum=1)
    ] = 0
    partition_size: Annotated[int, doc("Pods in each partition.", required=True, minimum=1)] = 0
    min_partitions: Annotated[
        int, doc("How many partitions must start together.", minimum=0, default=0)
    ] = 0
    network_topology: Annotated[
        NetworkTopology | None, doc("How close a partition's pods must be.")
    ] = None


class Task(Model):
    name: Annotated[str, doc("Name of the task; part of each pod's name.")] = ""
    replicas: Annotated[int, doc("How many pods the task has.", minimum=0)] = 0
    min_available: Annotated[
        int | None, doc("How many of them the gang needs; all by default.", minimum=0)
    ] = None
    template: Annotated[
        Json, doc("The pod template. See `kubectl explain podtemplate.template`.")
    ] = {}
    policies: Annotated[list[Policy], doc("Policies that come before the Job's own.")] = []
    max_retry: Annotated[int, doc("Container restarts that raise TaskFailed.")] = 0
    topology_policy: Annotated[
        str, doc("NUMA policy: none, best-effort, restricted or single-numa-node.")
    ] = ""
    depends_on: Annotated[DependsOn | None, doc("Tasks that start before this one.")] = None
    partition_policy: Annotated[
        PartitionPolicy | None, doc("Splits the pods into equal partitions.")
    ] = None

    @property
    def minimum(self) -> int:
        """`minAvailable`, or what it defaults to."""
        if self.min_available is not None:
            return self.min_available
        partitions = self.partition_policy
        if partitions and partitions.min_partitions > 0:
            return partitions.min_partitions * partitions.partition_size
        return self.replicas


class JobVolume(Model):
    mount_path: Annotated[str, doc("Where containers see the volume.", required=True)] = ""
    volume_claim_name: Annotated[str, doc("An existing PersistentVolumeClaim.")] = ""
    volume_claim: Annotated[Json | None, doc("The spec of a claim to create for the Job.")] = None


class JobSpec(Model):
    scheduler_name: Annotated[str, doc("The scheduler of its pods.", maxLength=63)] = ""
    min_available: Annotated[
        int, doc("How many pods start together; the tasks' sum by default.", minimum=0)
    ] = 0
    min_success: Annotated[
        int | None, doc("The Job is complete once this many pods succeed.", minimum=1)
    ] = None
    queue: Annotated[str, doc("The queue that pays for it.", default="default")] = ""
    priority_class_name: Annotated[str, doc("The PriorityClass that ranks it.")] = ""
    max_retry: Annotated[
        int, doc("Restarts after which it fails.", minimum=0, default=DEFAULT_MAX_RETRY)
    ] = 0
    ttl_seconds_after_finished: Annotated[
        int | None, doc("Delete the Job this long after it finishes.", minimum=0)
    ] = None
    running_estimate: Annotated[
        str, doc("How long it runs, such as 2h. Lets it use room that is held for later.")
    ] = ""
    plugins: Annotated[dict[str, list[str]], doc("Job plugins by name, with arguments.")] = {}
    tasks: Annotated[list[Task], doc("The kinds of pod that make up the Job.")] = []
    policies: Annotated[list[Policy], doc("What to do when pods fail, vanish or finish.")] = []
    volumes: Annotated[list[JobVolume], doc("Volumes mounted in every pod.")] = []
    network_topology: Annotated[NetworkTopology | None, doc("How close its pods must be.")] = None

    @property
    def total_replicas(self) -> int:
        return sum(task.replicas for task in self.tasks)


class JobState(Model):
    phase: Annotated[str, doc(f"One of {', '.join(JobPhase)}.")] = ""
    reason: Annotated[str, doc("Why it is in this phase, as one word.")] = ""
    message: Annotated[str, doc("Why it is in this phase, in plain words.")] = ""
    last_transition_time: Annotated[datetime | None, doc("When it entered this phase.")] = None


class TaskState(Model):
    phase: Annotated[dict[str, int], doc("The task's pods, counted by phase.")] = {}


class JobCondition(Model):
    status: Annotated[str, doc("A phase that the Job has been in.", required=True)] = ""
    last_transition_time: Annotated[datetime | None, doc("When it last entered it.")] = None


class JobStatus(Model):
    state: Annotated[JobState, doc("The current phase.")] = msgspec.field(default_factory=JobState)
    min_available: Annotated[int, doc("How many pods start together.", minimum=0)] = 0
    pending: Annotated[int, doc("Pods that are pending.", minimum=0)] = 0
    running: Annotated[int, doc("Pods that are running.", minimum=0)] = 0
    succeeded: Annotated[int, doc("Pods that succeeded.", minimum=0)] = 0
    failed: Annotated[int, doc("Pods that failed.", minimum=0)] = 0
    terminating: Annotated[int, doc("Pods that are being deleted.", minimum=0)] = 0
    unknown: Annotated[int, doc("Pods whose state is unknown.", minimum=0)] = 0
    version: Annotated[int, doc("Rises each time all its pods are removed.", minimum=0)] = 0
    retry_count: Annotated[int, doc("Restarts spent, out of maxRetry.", minimum=0)] = 0
    running_duration: Annotated[str, doc("Time from creation to its end.")] = ""
    task_status_count: Annotated[dict[str, TaskState], doc("Pod counts by task.")] = {}
    controlled_resources: Annotated[dict[str, str], doc("What the controller keeps for it.")] = {}
    conditions: Annotated[list[JobCondition], doc("Its phases so far, latest last.")] = []


class Job(Object):
    """A batch job whose pods start together."""

    spec: Annotated[JobSpec, doc("What to run.")] = msgspec.field(default_factory=JobSpec)
    status: Annotated[JobStatus, doc("Where the Job stands.")] = msgspec.field(
        default_factory=JobStatus
    )

    @property
    def phase(self) -> str:
        return self.status.state.phase or JobPhase.PENDING

    @property
    def queue(self) -> str:
        return self.spec.queue or names.DEFAULT_QUEUE

    @property
    def group_name(self) -> str:
        """The name of its PodGroup."""
        return f"{self.metadata.name}-{self.metadata.uid}"


JOBS = Resource(
    "batch.volcano.sh/v1alpha1",
    "Job",
    "jobs",
    Job,
    short_names=("vcjob", "vj"),
    columns=(
        Column("STATUS", "string", ".status.state.phase"),
        Column("minAvailable", "integer", ".status.minAvailable"),
        Column("RUNNINGS", "integer", ".status.running"),
        AGE,
        Column("QUEUE", "string", ".spec.queue", wide=True),
    ),
    status_subresource=True,
)
