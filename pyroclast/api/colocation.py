"""ColocationConfiguration: memory settings for the pods that it selects."""

from typing import Annotated

import msgspec

from pyroclast.api.hypernode import HyperNodeCondition
from pyroclast.api.meta import LabelSelector, Model, Object, Resource, doc

CONFIG = "volcano.sh/colocation-config"
"""On a pod: `PodSettings` as JSON. The controller writes it, and the node's agent reads it."""
CONFIG_NAME = "volcano.sh/colocation-config-name"


def _percent(description: str, default: int) -> msgspec.Meta:
    return doc(description, default=default, minimum=0, maximum=100)


class MemoryQos(Model, omit_defaults=False):
    high_ratio: Annotated[
        int, _percent("The percentage of its limit at which a container is throttled.", 100)
    ] = 100
    low_ratio: Annotated[
        int, _percent("The percentage of its request that is reclaimed last.", 0)
    ] = 0
    min_ratio: Annotated[
        int, _percent("The percentage of its request that is never reclaimed.", 0)
    ] = 0


class PodSettings(Model):
    memory_qos: Annotated[MemoryQos | None, doc("Each container's memory, on cgroup v2.")] = None


class ColocationSpec(PodSettings):
    selector: Annotated[LabelSelector | None, doc("The pods, in its own namespace.")] = None


class ColocationStatus(Model):
    conditions: Annotated[list[HyperNodeCondition], doc("Pyroclast writes none.")] = []


class ColocationConfiguration(Object):
    """Memory settings for the pods that it selects. If several select a pod, the newest applies."""

    spec: Annotated[ColocationSpec, doc("The pods and their settings.", required=True)] = (
        msgspec.field(default_factory=ColocationSpec)
    )
    status: Annotated[ColocationStatus, doc("Where it stands.")] = msgspec.field(
        default_factory=ColocationStatus
    )


COLOCATION_CONFIGURATIONS = Resource(
    "config.volcano.sh/v1alpha1",
    "ColocationConfiguration",
    "colocationconfigurations",
    ColocationConfiguration,
    status_subresource=True,
)
