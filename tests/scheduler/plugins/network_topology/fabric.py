"""A two-tier network for tests. Node `a0-1` is under leaf `a0`, which is under spine `a`."""

from pyroclast.api import names
from pyroclast.api.hypernode import HYPER_NODES
from tests.scheduler.world import World, conf

PLUGIN = "network-topology-aware"
SOFT = {"mode": "soft"}


def exact(name, kind="Node"):
    return {"type": kind, "selector": {"exactMatch": {"name": name}}}


def pattern(text, kind="Node"):
    return {"type": kind, "selector": {"regexMatch": {"pattern": text}}}


def labelled(labels, kind="Node"):
    return {"type": kind, "selector": {"labelMatch": {"matchLabels": labels}}}


def hypernode(name, tier, *members, tier_name="", labels=None):
    return {
        "apiVersion": HYPER_NODES.api_version,
        "kind": "HyperNode",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"tier": tier, "tierName": tier_name, "members": list(members)},
    }


def fabric(leaves, configuration=None, **node):
    """`leaves` gives each leaf's number of nodes, which have one CPU unless told otherwise."""
    world = World(configuration or conf())
    for leaf, size in leaves.items():
        for index in range(size):
            world.node(f"{leaf}-{index}", **{"cpu": 1, "labels": {"leaf": leaf}, **node})
        world.put(HYPER_NODES, hypernode(leaf, 1, pattern(f"^{leaf}-"), tier_name="leaf"))
    for spine in sorted({leaf[0] for leaf in leaves}):
        members = [exact(leaf, "HyperNode") for leaf in leaves if leaf[0] == spine]
        world.put(HYPER_NODES, hypernode(spine, 2, *members, tier_name="spine"))
    return world


def hard(tier):
    return {"highestTierName" if isinstance(tier, str) else "highestTierAllowed": tier}


def close_job(world, name, replicas, topology, **options):
    options = options if "limits" in options else {"cpu": 1, **options}
    return world.job(name, replicas, group={"networkTopology": topology}, **options)


def partitioned_job(world, name, sizes, each, overall=None, *, tasks=None, **options):
    """Subgroup N is task `pN`, and has `sizes[N]` pods."""
    roles = {f"p{index}": size for index, size in enumerate(sizes)}
    policies = [
        {
            "name": f"of-{size}",
            "labelSelector": {"matchLabels": {"size": str(size)}},
            "matchLabelKeys": [names.PARTITION_ID],
            "subGroupSize": size,
            "networkTopology": each,
        }
        for size in sorted(set(sizes))
    ]
    tasks = (tasks or {}) | {
        role: (size, {"cpu": 1, "labels": {names.PARTITION_ID: role, "size": str(size)}})
        for role, size in roles.items()
    }
    group = {"networkTopology": overall, "subGroupPolicy": policies}
    return world.job(name, tasks=tasks, group=group, **options)


def leaves_of(world, prefix):
    """The leaves under which the pods whose names begin so are running."""
    bound = world.bound().items()
    return {node.partition("-")[0] for pod, node in bound if pod.startswith(f"{prefix}-")}


def occupy(world, *nodes, **options):
    """A one-CPU Job on each of these nodes, named `on-NODE`."""
    for node in nodes:
        world.job(f"on-{node}", cpu=1, nodeSelector={"kubernetes.io/hostname": node}, **options)
    world.run()
