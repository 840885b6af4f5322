"""PodGroup: the pods that start together.

Each status field has one writer. The scheduler writes `conditions`; the controllers write the
phase and the counts.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import msgspec

from pyroclast.api import names
from pyroclast.api.meta import AGE, Column, LabelSelector, Model, Object, Resource, doc
from pyroclast.api.quantity import ResourceList


class GroupPhase(StrEnum):
    PENDING = "Pending"
    INQUEUE = "Inqueue"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


class Verdict(StrEnum):
    """The types of condition that the scheduler writes."""

    ADMITTED = "Admitted"
    """True once the group has leave to create pods."""
    SCHEDULED = "Scheduled"
    """True while the gang's minimum is bound."""
    UNSCHEDULABLE = "Unschedulable"
    """True while the group, or some of its pods, wait. The reason and message say why."""
    PODS_LIMITED = "PodsLimited"
    """True while a gang that cannot fit may create only as many pods as `transitionID` says."""


class NetworkTopology(Model):
    mode: Annotated[
        str,
        doc(
            "`hard` requires the tier limit; `soft` prefers it.",
            enum=["hard", "soft"],
            default="hard",
        ),
    ] = "hard"
    highest_tier_allowed: Annotated[
        int | None, doc("The highest HyperNode tier that the pods may span.", minimum=0)
    ] = None
    highest_tier_name: Annotated[
        str, doc("That tier by its name, instead of its number.", maxLength=253)
    ] = ""


class SubGroupPolicy(Model):
    name: Annotated[str, doc("Name of the policy.")] = ""
    label_selector: Annotated[LabelSelector | None, doc("The pods that it covers.")] = None
    match_label_keys: Annotated[
        list[str], doc("Pods with equal values for these labels form one subgroup.")
    ] = []
    sub_group_size: Annotated[
        int, doc("How many pods of a subgroup start together.", minimum=1, default=1)
    ] = 1
    min_sub_groups: Annotated[
        int, doc("How many subgroups must start together.", minimum=0, default=0)
    ] = 0
    network_topology: Annotated[
        NetworkTopology | None, doc("How close a subgroup's pods must be.")
    ] = None


class PodGroupSpec(Model):
    min_member: Annotated[int, doc("How many pods start together, or none do.", minimum=0)] = 0
    min_task_member: Annotated[
        dict[str, int], doc("Minimum pods per role. Ignored if the sum exceeds minMember.")
    ] = {}
    queue: Annotated[str, doc("The queue that pays for the group.", default="default")] = (
        names.DEFAULT_QUEUE
    )
    priority_class_name: Annotated[str, doc("The PriorityClass that ranks the group.")] = ""
    min_resources: Annotated[
        ResourceList, doc("What the group needs to run. It is admitted against this.")
    ] = {}
    network_topology: Annotated[NetworkTopology | None, doc("How close its pods must be.")] = None
    sub_group_policy: Annotated[
        list[SubGroupPolicy], doc("Splits the pods into smaller gangs.")
    ] = []

    @property
    def asks_for_closeness(self) -> bool:
        """Whether the group or any of its subgroups has a network topology."""
        return self.network_topology is not None or any(
            policy.network_topology for policy in self.sub_group_policy
        )


class GroupCondition(Model):
    type: Annotated[str, doc("Admitted, PodsLimited, Scheduled or Unschedulable.")] = ""
    status: Annotated[str, doc("True or False.")] = ""
    transition_id: Annotated[str, doc("Identifies the decision.")] = msgspec.field(
        default="", name="transitionID"
    )
    last_transition_time: Annotated[datetime | None, doc("When it last changed.")] = None
    reason: Annotated[str, doc("The cause, as one word.")] = ""
    message: Annotated[str, doc("The cause, in plain words.")] = ""


class PodGroupStatus(Model):
    phase: Annotated[str, doc("Pending, Inqueue, Running, Unknown or Completed.")] = ""
    conditions: Annotated[list[GroupCondition], doc("The scheduler's verdicts.")] = []
    running: Annotated[int, doc("Pods that are running.", minimum=0)] = 0
    succeeded: Annotated[int, doc("Pods that succeeded.", minimum=0)] = 0
    failed: Annotated[int, doc("Pods that failed.", minimum=0)] = 0


class PodGroup(Object):
    """A set of pods that is scheduled as a whole."""

    spec: Annotated[PodGroupSpec, doc("What the group needs.")] = msgspec.field(
        default_factory=PodGroupSpec
    )
    status: Annotated[PodGroupStatus, doc("Where the group stands.")] = msgspec.field(
        default_factory=PodGroupStatus
    )

    @property
    def phase(self) -> str:
        return self.status.phase or GroupPhase.PENDING

    @property
    def queue(self) -> str:
        return self.spec.queue or names.DEFAULT_QUEUE

    @property
    def pod_limit(self) -> int | None:
        limited = self.verdict(Verdict.PODS_LIMITED)
        count = limited.transition_id if limited else ""
        return int(count) if count.isdecimal() and len(count) < 10 else None

    def verdict(self, kind: str) -> GroupCondition | None:
        """The condition of that type, if it is true."""
        for condition in self.status.conditions:
            if condition.type == kind and condition.status == "True":
                return condition
        return None


POD_GROUPS = Resource(
    "scheduling.volcano.sh/v1beta1",
    "PodGroup",
    "podgroups",
    PodGroup,
    short_names=("pg", "podgroup-v1beta1"),
    columns=(
        Column("STATUS", "string", ".status.phase"),
        Column("minMember", "integer", ".spec.minMember"),
        Column("RUNNINGS", "integer", ".status.running"),
        AGE,
        Column("QUEUE", "string", ".spec.queue", wide=True),
    ),
)
