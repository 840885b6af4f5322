"""HyperNode: nodes, or smaller HyperNodes, that share one tier of the network."""

from datetime import datetime
from typing import Annotated

import msgspec

from pyroclast.api.meta import Column, LabelSelector, Model, Object, Resource, doc


class ExactMatch(Model):
    name: Annotated[str, doc("The member's name.", required=True, minLength=1, maxLength=253)] = ""


class RegexMatch(Model):
    pattern: Annotated[
        str, doc("An RE2 expression, searched for in names.", required=True, minLength=1)
    ] = ""


class MemberSelector(Model):
    exact_match: Annotated[ExactMatch | None, doc("One member, by name.")] = None
    regex_match: Annotated[RegexMatch | None, doc("Members whose names match.")] = None
    label_match: Annotated[LabelSelector | None, doc("Members whose labels match.")] = None


class Member(Model):
    type: Annotated[str, doc("The kind of member.", required=True, enum=["Node", "HyperNode"])] = ""
    selector: Annotated[MemberSelector, doc("Exactly one way to choose members.")] = msgspec.field(
        default_factory=MemberSelector
    )


class HyperNodeSpec(Model):
    tier: Annotated[int, doc("Lower tiers have faster links.", required=True, minimum=0)] = 0
    tier_name: Annotated[str, doc("A name by which Jobs can ask for the tier.", maxLength=253)] = ""
    members: Annotated[list[Member], doc("What it contains.", minItems=1)] = []


class HyperNodeCondition(Model):
    type: Annotated[str, doc("What the condition is about.", required=True)] = ""
    status: Annotated[str, doc("True, False or Unknown.", required=True)] = ""
    observed_generation: Annotated[int, doc("The generation that it describes.", minimum=0)] = 0
    last_transition_time: Annotated[datetime | None, doc("When it last changed.")] = None
    reason: Annotated[str, doc("The cause, as one word.")] = ""
    message: Annotated[str, doc("The cause, in plain words.")] = ""


class HyperNodeStatus(Model):
    conditions: Annotated[list[HyperNodeCondition], doc("What is known of its health.")] = []
    node_count: Annotated[int, doc("How many nodes lie under it.", minimum=0)] = 0


class HyperNode(Object):
    """A part of the network within which nodes are close."""

    spec: Annotated[HyperNodeSpec, doc("Its tier and members.", required=True)] = msgspec.field(
        default_factory=HyperNodeSpec
    )
    status: Annotated[HyperNodeStatus, doc("Where it stands.")] = msgspec.field(
        default_factory=HyperNodeStatus
    )


HYPER_NODES = Resource(
    "topology.volcano.sh/v1alpha1",
    "HyperNode",
    "hypernodes",
    HyperNode,
    namespaced=False,
    short_names=("hn",),
    columns=(
        Column("Tier", "string", ".spec.tier"),
        Column("TierName", "string", ".spec.tierName"),
        Column("NodeCount", "integer", ".status.nodeCount"),
        Column("Age", "date", ".metadata.creationTimestamp"),
    ),
    status_subresource=True,
)
