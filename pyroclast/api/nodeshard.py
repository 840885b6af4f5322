"""NodeShard: the nodes that one of several schedulers is to use, and those that it does use."""

from datetime import datetime
from typing import Annotated

import msgspec

from pyroclast.api.meta import AGE, Model, Object, Resource, doc

AGENT_SCHEDULER_NAME = "agent-scheduler"
SHARDING_CONFIG_MAP = "volcano-sharding-configmap"
SHARDING_CONFIG_KEY = "sharding.yaml"


class NodeShardSpec(Model):
    nodes_desired: Annotated[list[str], doc("The nodes that its scheduler is to use.")] = []


class NodeShardStatus(Model):
    last_update_time: Annotated[datetime | None, doc("When the lists last changed.")] = None
    nodes_in_use: Annotated[list[str], doc("The nodes that no other shard may take.")] = []
    nodes_to_add: Annotated[list[str], doc("Desired, but still in use by another shard.")] = []
    nodes_to_remove: Annotated[list[str], doc("No longer desired, but still in use.")] = []


class NodeShard(Object):
    """The share of the cluster's nodes that belongs to one scheduler."""

    spec: Annotated[NodeShardSpec, doc("Written by the sharding controller, or by hand.")] = (
        msgspec.field(default_factory=NodeShardSpec)
    )
    status: Annotated[NodeShardStatus, doc("Written by the scheduler.")] = msgspec.field(
        default_factory=NodeShardStatus
    )


NODE_SHARDS = Resource(
    "shard.volcano.sh/v1alpha1",
    "NodeShard",
    "nodeshards",
    NodeShard,
    namespaced=False,
    optional=True,
    short_names=("nsh",),
    columns=(AGE,),
    status_subresource=True,
)
