"""Each queue's use, share and limits, in Volcano's units."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.wording import ONE_GPU
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode, is_requested
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import total
from scheduler.plugins.division import dominant_share
from scheduler.runtime.gauges.families import Series, gauge, lazy_gauge
from scheduler.runtime.queue_use import by_model

_NOT_SCALAR = frozenset({"cpu", "memory"})
_AMOUNTS = {
    "allocated": "What the queue and its children use.",
    "inqueue": "What the queue's newly admitted PodGroups will need.",
    "request": "What the queue's running and waiting pods request.",
    "deserved": "The queue's share.",
    "capacity": "The queue's capability, or 0 for no limit.",
    "real_capacity": "The most that limits and other queues' guarantees leave for the queue.",
}


def families(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    """Only queues that exist get a series, as anybody can name one that does not."""
    queues = {name: node for name, node in cluster.queues.by_name.items() if node.queue}
    capacity = cluster.capacity()
    unused = dict.fromkeys(capacity, 0)  # a queue that stops using a resource reads 0, not nothing
    yield from _by_resource("allocated", {n: unused | q.allocated() for n, q in queues.items()})
    yield from _by_resource("inqueue", {name: unused | q.expected for name, q in queues.items()})
    requests = _requests(cluster)
    yield from _by_resource("request", {name: unused | requests[name] for name in queues})
    yield from _by_resource("deserved", {name: q.deserved for name, q in queues.items()})
    yield from _by_resource("capacity", {name: q.capability for name, q in queues.items()})
    yield from _by_resource("real_capacity", _real_capacities(cluster.queues.root, capacity))
    weights = {name: queue.weight for name, queue in queues.items()}
    yield gauge("volcano_queue_weight", "The queue's weight.", "queue_name", weights)
    shares = {name: dominant_share(q.charged, q.deserved) for name, q in queues.items()}
    yield gauge(
        "volcano_queue_share",
        "The queue's use divided by its share, or 0 if it has no share.",
        "queue_name",
        shares,
    )
    over = {name: float(share > 1) for name, share in shares.items()}
    yield gauge(
        "volcano_queue_overused", "1 while the queue uses more than its share.", "queue_name", over
    )
    yield from _gpu_quotas(queues)


def _gpu_quotas(queues: dict[str, QueueNode]) -> Iterator[GaugeMetricFamily]:
    quota: Series = {}
    used: Series = {}
    for name, queue in queues.items():
        for model, value in by_model(queue).items():
            quota[name, model] = float(queue.policy.gpu_quota[model])
            used[name, model] = round(value / ONE_GPU, 4)
    labels, text = (
        ("queue_name", "model"),
        "GPUs that the queue's quota allows. The model gpus is all models together.",
    )
    yield lazy_gauge("pyroclast_queue_gpu_quota", text, labels, lambda: quota)
    text = "Whole GPUs that count against the queue's quota."
    yield lazy_gauge("pyroclast_queue_gpu_quota_used", text, labels, lambda: used)


def _requests(cluster: Cluster) -> dict[str, Amounts]:
    """The engine's totals leave out pods that cannot start. Volcano's request counts them."""
    requests = {
        name: {resource: queue.demand(resource) for resource in queue.charged | queue.asking}
        for name, queue in cluster.queues.by_name.items()
    }
    left_out: Counter[tuple[QueueNode, Shape]] = Counter()
    for group in cluster.groups.values():
        if group.waiting_shapes and group.queue and not group.posted.get("asking"):
            for shape, count in group.waiting_shapes.items():
                left_out[group.queue, shape] += count
    for (leaf, shape), count in left_out.items():
        request = cluster.least_charge(shape)
        for queue in leaf.path:
            add_amounts(requests[queue.name], request, count)
    return requests


def _real_capacities(root: QueueNode, capacity: Amounts) -> dict[str, Amounts]:
    """For each queue: what its parent has beyond its siblings' guarantees, up to its capability."""
    found, pending = {}, [(root, capacity)]
    while pending:
        queue, left = pending.pop()
        most = {name: min(value, queue.capability.get(name, value)) for name, value in left.items()}
        if queue.queue:
            found[queue.name] = most
        guaranteed = total(child.guarantee for child in queue.children)
        spare = {name: max(0, value - guaranteed.get(name, 0)) for name, value in most.items()}
        pending += [(child, total((spare, child.guarantee))) for child in queue.children]
    return found


def _by_resource(amount: str, values: dict[str, Amounts]) -> Iterator[GaugeMetricFamily]:
    prefix = f"volcano_queue_{amount}"
    for resource, unit in (("cpu", "milli_cpu"), ("memory", "memory_bytes")):
        each = {queue: amounts.get(resource, 0) for queue, amounts in values.items()}
        yield gauge(f"{prefix}_{unit}", _AMOUNTS[amount], "queue_name", each)
    scalars: Series = {
        (queue, resource): value if resource == "pods" else value * 1000
        for queue, amounts in values.items()
        for resource, value in amounts.items()
        if resource not in _NOT_SCALAR and is_requested(resource)
    }
    text = f"{_AMOUNTS[amount]} In thousandths, except for pods."
    labels = ("queue_name", "resource")
    yield lazy_gauge(f"{prefix}_scalar_resources", text, labels, lambda: scalars)
