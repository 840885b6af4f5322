"""What cluster-autoscaler and Karpenter publish about themselves, and what they read of nodes."""

import math
from collections.abc import Iterable

import msgspec

from pyroclast.api.core import Data
from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.meta import Model, Object, Resource, parse
from pyroclast.api.quantity import QuantityError, ResourceList, amounts

STATUS_CONFIG_MAP = "cluster-autoscaler-status"
STATUS_NAMESPACES = ("kube-system", "cluster-autoscaler", "openshift-machine-api")
"""Where cluster-autoscaler is usually installed. Users could write such a ConfigMap elsewhere."""

NO_SCALE_DOWN = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)
"""With the value `true` on a Node, these keep each autoscaler from removing it."""
REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
"""Each autoscaler puts its taint on a node that it is about to remove."""


class _Registered(Model):
    total: int = 0


class _NodeCounts(Model):
    registered: _Registered = msgspec.field(default_factory=_Registered)


class _Health(Model):
    max_size: int = 0
    node_counts: _NodeCounts = msgspec.field(default_factory=_NodeCounts)


class _NodeGroup(Model):
    health: _Health = msgspec.field(default_factory=_Health)


class _Status(Model):
    autoscaler_status: str
    node_groups: list[_NodeGroup] = []


class NodePoolSpec(Model):
    limits: ResourceList = {}


class NodePoolStatus(Model):
    resources: ResourceList = {}


class NodePool(Object):
    spec: NodePoolSpec = msgspec.field(default_factory=NodePoolSpec)
    status: NodePoolStatus = msgspec.field(default_factory=NodePoolStatus)


NODE_POOLS = Resource(
    "karpenter.sh/v1", "NodePool", "nodepools", NodePool, namespaced=False, optional=True
)


def nodes_left(config_maps: Iterable[Data], pools: Iterable[NodePool]) -> float | None:
    """How many more nodes the autoscalers may add. None if there is no sign of an autoscaler."""
    statuses = (each for each in config_maps if each.metadata.namespace in STATUS_NAMESPACES)
    left = [*map(_left_in_node_groups, statuses), *map(_left_in_pool, pools)]
    return sum(left) if left else None


def _left_in_node_groups(config_map: Data) -> float:
    """Before version 1.30 the status is free text, which is taken to state no limit."""
    try:
        (document,) = read_documents(config_map.data.get("status", ""))
        groups = [each.health for each in parse(document, _Status).node_groups]
    except (DocumentError, msgspec.ValidationError, ValueError):
        return math.inf
    return sum(max(0, each.max_size - each.node_counts.registered.total) for each in groups)


def _left_in_pool(pool: NodePool) -> float:
    """Further nodes are taken to be like those that it has. A pool without any is not growing."""
    try:
        limits, used = amounts(pool.spec.limits), amounts(pool.status.resources)
    except QuantityError:
        return 0
    nodes = used.get("nodes", 0)
    by_limit = (nodes * max(0, limits[r] - used[r]) // used[r] for r in limits if used.get(r))
    return min(by_limit, default=math.inf) if nodes else 0
