"""The requests and limits of a pod's control groups, with batch resources standing in."""

from collections.abc import Sequence
from typing import NamedTuple

from colocation.pods import ContainerInfo, Group, PodInfo
from pyroclast.api.quantity import amounts

PERIOD = 100_000
LEAST_QUOTA = 1000
_LARGEST_QUOTA = 2**43
"""The kernel refuses a quota and a burst that add up to twice this."""


class Size(NamedTuple):
    request: int
    limit: int
    """0 for none."""


def quota_of(millicores: int) -> int:
    """Microseconds in each period."""
    return min(max(LEAST_QUOTA, millicores * PERIOD // 1000), _LARGEST_QUOTA - 1)


def sizes(pod: PodInfo, resource: str, batch: str = "") -> dict[Group, Size]:
    """Of each running container, and then of the pod. With no `batch` they are kubelet's.

    A batch limit never lifts an ordinary one, which a quota or a LimitRange may have set. The pod's
    limit makes room for the ordinary one, as that is what a container starts with.
    """
    spec = pod.pod.spec
    whole = amounts(spec.resources.limits).get(resource, 0) if spec.resources else 0
    found, requests, ceilings = {}, [], []
    for each in pod.containers:
        ordinary, stand_in = each.limits.get(resource) or whole, each.limits.get(batch, 0)
        requests.append(each.requests.get(batch) or each.requests.get(resource, 0))
        ceilings.append(ordinary or stand_in)
        if each.group:
            found[each.group] = Size(requests[-1], min(ceilings[-1], stand_in or ordinary))
    overhead = amounts(spec.overhead).get(resource, 0)
    request = max(pod.request.get(resource, 0), _peak(pod.containers, requests) + overhead)
    limit = (whole or _peak(pod.containers, ceilings)) + overhead if all(ceilings) else 0
    return found | {pod.group: Size(request, limit)}


def _peak(containers: Sequence[ContainerInfo], values: Sequence[int]) -> int:
    """The most that runs at once, given a value for each container in the order of starting."""
    peak = running = 0
    for container, value in zip(containers, values, strict=True):
        peak = max(peak, running + value)
        running += 0 if container.ends_first else value
    return peak
