"""CPU weights, quotas, bursts and levels."""

import re

from colocation.options import Feature
from colocation.plan.settings import Notice, Settings
from colocation.plan.sizes import PERIOD, quota_of, sizes
from colocation.pods import BEST_EFFORT, Group, PodInfo
from pyroclast.api import agent
from pyroclast.api.booleans import parse_bool

_LEAST_SHARES, _MOST_SHARES = 2, 262_144


def plan(settings: Settings) -> None:
    for pod in settings.pods:
        _plan_pod(settings, pod)
    if settings.manages(Feature.CPU_THROTTLE):
        _put_quota(settings, BEST_EFFORT, settings.throttle or 0)


def _plan_pod(settings: Settings, pod: PodInfo) -> None:
    idle = _plan_level(settings, pod)
    waking = pod.group in settings.idle and not idle
    resized = settings.resizes(pod, "cpu")
    if not (resized or waking or settings.manages(Feature.CPU_BURST)):
        return
    batch = settings.batch_name(pod, "cpu") if Feature.RESOURCES in settings.on else ""
    quotas = {}
    for group, size in sizes(pod, "cpu", batch).items():
        quotas[group] = _quota(settings, group, size.limit)
        own = group == pod.group
        # The kernel refuses a weight for an idle group, and forgets the one that it had.
        if (resized or (own and waking)) and not (own and idle):
            _put_weight(settings, group, size.request, batch=bool(batch))
        if resized:
            _put_quota(settings, group, quotas[group])
    if settings.manages(Feature.CPU_BURST):
        _plan_burst(settings, pod, quotas)


def _plan_level(settings: Settings, pod: PodInfo) -> bool:
    """Returns whether the pod's group is to be idle.

    The BestEffort class's own group is never made idle. Kubelet writes a weight to it as it
    starts, and exits if the kernel refuses.
    """
    if not settings.manages(Feature.CPU_QOS):
        return False
    on = Feature.CPU_QOS in settings.on
    if "cpu.qos_level" in settings.kernel.files:
        settings.put_throughout(pod, "cpu.qos_level", pod.level if on else 0)
        return False
    idle = on and pod.offline
    if idle or pod.group in settings.idle:
        settings.put(pod.group, "cpu.idle", int(idle))
    return idle


def _quota(settings: Settings, group: Group, limit: int) -> int:
    """0 for none. Cgroup v1 refuses a quota above that of a parent."""
    if not limit:
        return 0
    if settings.throttle and not settings.kernel.v2 and group.qos_class == BEST_EFFORT.qos_class:
        return min(quota_of(limit), settings.throttle)
    return quota_of(limit)


def _plan_burst(settings: Settings, pod: PodInfo, quotas: dict[Group, int]) -> None:
    most = _burst_time(settings, pod) if Feature.CPU_BURST in settings.on else 0
    bursts = {
        group: quota if most is None else min(quota, most)
        for group, quota in quotas.items()
        if group.container
    }
    bursts[pod.group] = min(sum(bursts.values()), quotas[pod.group])
    for group, burst in bursts.items():
        settings.put(group, "cpu.max.burst" if settings.kernel.v2 else "cpu.cfs_burst_us", burst)


def _burst_time(settings: Settings, pod: PodInfo) -> int | None:
    """In microseconds. None stands for each container's quota."""
    if not parse_bool(pod.annotations.get(agent.ENABLE_BURST, "")):
        return 0
    text = pod.annotations.get(agent.BURST_TIME, "").strip()
    if re.fullmatch("[0-9]{1,18}", text):
        return int(text)
    if text:
        message = f"{agent.BURST_TIME} must be a whole number of microseconds, so it is ignored"
        settings.notices.append(Notice(pod, "QuotaBurstTimeInvalid", message))
    return None


def _put_quota(settings: Settings, group: Group, quota: int) -> None:
    if settings.kernel.v2:
        settings.put(group, "cpu.max", f"{quota or 'max'} {PERIOD}")
    else:
        settings.put(group, "cpu.cfs_quota_us", quota or -1)


def _put_weight(settings: Settings, group: Group, millicores: int, *, batch: bool) -> None:
    shares = min(max(_LEAST_SHARES, millicores * 1024 // 1000), _MOST_SHARES)
    if not settings.kernel.v2:
        settings.put(group, "cpu.shares", shares)
    elif batch:
        settings.put(group, "cpu.weight", min(max(1, millicores // 10), 10_000))
    else:  # as kubelet converts them
        weight = 1 + (shares - _LEAST_SHARES) * 9999 // (_MOST_SHARES - _LEAST_SHARES)
        settings.put(group, "cpu.weight", weight)
