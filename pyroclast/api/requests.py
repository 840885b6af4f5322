"""What a pod costs: to a node, and to a ResourceQuota. Bad quantities raise `QuantityError`."""

from collections.abc import Callable

from pyroclast.api.pod import Container, ContainerStatus, PodSpec, PodStatus, Resources
from pyroclast.api.quantity import Amounts, add_amounts, amounts

_LIMITED_BY_QUOTA = ("cpu", "memory", "ephemeral-storage")
_RESIZABLE = ("cpu", "memory")


def container_request(resources: Resources) -> Amounts:
    """Requests, with limits standing in where the API server would default them."""
    return amounts(resources.limits | resources.requests)


def pod_request(spec: PodSpec, status: PodStatus | None = None) -> Amounts:
    """The effective request, as kube-scheduler counts it.

    During a resize, the larger of the sizes in the spec and in the status counts. If kubelet has
    found the resize infeasible, only the status does.
    """
    running = _running_containers(spec, status) if status else {}
    infeasible = status is not None and status.resize_infeasible

    def request(container: Container) -> Amounts:
        wanted = container_request(container.resources)
        return _resized(wanted, running.get(container.name), infeasible)

    if len(spec.containers) == 1 and not spec.init_containers:
        total = request(spec.containers[0])
    else:
        total = _peak(spec, request)
    if spec.resources:
        stated = amounts(spec.resources.requests)
        actual = _resized(stated, status, infeasible)
        total = amounts(spec.resources.limits) | total
        total |= {resource: actual.get(resource, 0) for resource in stated}
    if spec.overhead:
        add_amounts(total, amounts(spec.overhead))
    return total


def quota_usage(spec: PodSpec, status: PodStatus | None = None) -> Amounts:
    """The pod's usage under every name that a ResourceQuota may limit."""
    usage = {"pods": 1, "count/pods": 1}
    for resource, value in pod_request(spec, status).items():
        usage[resource] = usage[f"requests.{resource}"] = value
    limits = _peak(spec, lambda container: amounts(container.resources.limits))
    if spec.resources:
        limits |= amounts(spec.resources.limits)
    overhead = amounts(spec.overhead)
    for resource in _LIMITED_BY_QUOTA:
        if resource in limits:
            usage[f"limits.{resource}"] = limits[resource] + overhead.get(resource, 0)
    return usage


def _running_containers(spec: PodSpec, status: PodStatus) -> dict[str, ContainerStatus]:
    """Those that can be resized: the regular containers and the sidecars."""
    found = {each.name: each for each in status.container_statuses}
    for each in status.init_container_statuses:
        if any(c.name == each.name and c.restart_policy == "Always" for c in spec.init_containers):
            found[each.name] = each
    return found


def _resized(
    wanted: Amounts, status: ContainerStatus | PodStatus | None, infeasible: bool
) -> Amounts:
    if status is None or status.resources is None:
        return wanted
    size = {name: n for name, n in wanted.items() if not (infeasible and name in _RESIZABLE)}
    _raise_to(size, amounts(status.resources.requests))
    _raise_to(size, amounts(status.allocated_resources))
    return size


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
