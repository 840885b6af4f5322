"""What a pod costs: to a node, and to a ResourceQuota. Bad quantities raise `QuantityError`."""

from collections.abc import Callable, Sequence

from pyroclast.api.pod import Container, ContainerStatus, PodSpec, Resources
from pyroclast.api.quantity import Amounts, add_amounts, amounts

_LIMITED_BY_QUOTA = ("cpu", "memory", "ephemeral-storage")


def container_request(resources: Resources) -> Amounts:
    """Requests, with limits standing in where the API server would default them."""
    return amounts(resources.limits | resources.requests)


def pod_request(spec: PodSpec, statuses: Sequence[ContainerStatus] = ()) -> Amounts:
    """The effective request. During a resize, a container counts as the larger of its sizes."""
    actual = {status.name: status.resources for status in statuses if status.resources}

    def request(container: Container) -> Amounts:
        wanted = container_request(container.resources)
        if container.name in actual:
            _raise_to(wanted, amounts(actual[container.name].requests))
        return wanted

    total = _peak(spec, request)
    if spec.resources:
        total = amounts(spec.resources.limits) | total | amounts(spec.resources.requests)
    add_amounts(total, amounts(spec.overhead))
    return total


def quota_usage(spec: PodSpec) -> Amounts:
    """The pod's usage under every name that a ResourceQuota may limit."""
    usage = {"pods": 1, "count/pods": 1}
    for resource, value in pod_request(spec).items():
        usage[resource] = usage[f"requests.{resource}"] = value
    limits = _peak(spec, lambda container: amounts(container.resources.limits))
    if spec.resources:
        limits |= amounts(spec.resources.limits)
    overhead = amounts(spec.overhead)
    for resource in _LIMITED_BY_QUOTA:
        if resource in limits:
            usage[f"limits.{resource}"] = limits[resource] + overhead.get(resource, 0)
    return usage


def _peak(spec: PodSpec, cost: Callable[[Container], Amounts]) -> Amounts:
    """The most that the pod uses at once: sidecars run beside all that starts after them."""
    peak: Amounts = {}
    running: Amounts = {}
    for container in spec.init_containers:
        now = dict(running)
        add_amounts(now, cost(container))
        if container.restart_policy == "Always":
            running = now
        _raise_to(peak, now)
    for container in spec.containers:
        add_amounts(running, cost(container))
    _raise_to(running, peak)
    return running


def _raise_to(total: Amounts, floor: Amounts) -> None:
    for resource, value in floor.items():
        total[resource] = max(total.get(resource, 0), value)
