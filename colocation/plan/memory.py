"""Memory limits, throttling and protection."""

from collections import Counter

import msgspec

from colocation.options import Feature
from colocation.plan.settings import Notice, Settings
from colocation.plan.sizes import Size, sizes
from colocation.pods import ALL_PODS, BEST_EFFORT, BURSTABLE, OFFLINE, Group, PodInfo
from pyroclast.api.colocation import CONFIG, MemoryQos, PodSettings

_KEPT_FREE = 10
"""The percentage of allocatable memory that an offline pod is throttled before it can take."""
_STEP = 64 * 2**20
_LARGEST = 2**62


def plan(settings: Settings) -> None:
    has_levels = "memory.qos_level" in settings.kernel.files
    by_level = settings.manages(Feature.MEMORY_QOS) and not has_levels
    by_ratio = settings.manages(Feature.MEMORY_QOS_V2)
    low: Counter[Group] = Counter(dict.fromkeys((ALL_PODS, BURSTABLE, BEST_EFFORT), 0))
    least = low.copy()
    for pod in settings.pods:
        _plan_limits(settings, pod)
        if settings.manages(Feature.MEMORY_QOS) and has_levels:
            offline = Feature.MEMORY_QOS in settings.on and pod.offline
            settings.put_throughout(pod, "memory.qos_level", OFFLINE if offline else 0)
        if not (by_level or by_ratio):
            continue
        found = sizes(pod, "memory", settings.batch_name(pod, "memory"))
        whole = found.pop(pod.group)
        if by_level:
            settings.put(pod.group, "memory.high", _offline_ceiling(settings, pod, whole))
        ratios = _ratios(settings, pod)
        protected = by_level and Feature.MEMORY_QOS in settings.on and not pod.offline
        _protect(low, pod, found, 100 if protected else ratios.low_ratio)
        _protect(least, pod, found, ratios.min_ratio)
        for group, size in found.items() if by_ratio else ():
            high = size.limit * ratios.high_ratio // 100 if ratios.high_ratio < 100 else 0
            settings.put(group, "memory.high", high or "max")
    for group, value in low.items() if by_level or by_ratio else ():
        settings.put(group, "memory.low", value)
    for group, value in least.items() if by_ratio else ():
        settings.put(group, "memory.min", value)


def _plan_limits(settings: Settings, pod: PodInfo) -> None:
    if not settings.resizes(pod, "memory"):
        return
    file, none = ("memory.max", "max") if settings.kernel.v2 else ("memory.limit_in_bytes", "-1")
    batch = settings.batch_name(pod, "memory") if Feature.RESOURCES in settings.on else ""
    for group, size in sizes(pod, "memory", batch).items():
        settings.put(group, file, min(size.limit, _LARGEST) or none)


def _offline_ceiling(settings: Settings, pod: PodInfo, size: Size) -> int | str:
    """What online pods leave, less a margin, but never less than the pod's request."""
    if Feature.MEMORY_QOS not in settings.on or not pod.offline:
        return "max"
    usage = settings.usage
    room = usage.allocatable["memory"] * (100 - _KEPT_FREE) // 100 - usage.online["memory"]
    return max(room // _STEP * _STEP, size.request, _STEP)


def _protect(totals: Counter[Group], pod: PodInfo, found: dict[Group, Size], ratio: int) -> None:
    """The kernel protects no more of a group than of its parents, so they get the sums."""
    totals[pod.group] += 0
    for group, size in found.items():
        for each in {group, pod.group, Group(group.qos_class), ALL_PODS}:
            totals[each] += size.request * ratio // 100


def _ratios(settings: Settings, pod: PodInfo) -> MemoryQos:
    if Feature.MEMORY_QOS_V2 not in settings.on or CONFIG not in pod.annotations:
        return MemoryQos()
    try:
        ratios = msgspec.json.decode(pod.annotations[CONFIG], type=PodSettings).memory_qos
        for name, value in msgspec.to_builtins(ratios or MemoryQos()).items():
            if not 0 <= value <= 100:
                raise msgspec.ValidationError(f"memoryQos.{name} must be from 0 to 100")
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"{CONFIG} is ignored: {error}"
        settings.notices.append(Notice(pod, "ColocationConfigParseFailed", message))
        return MemoryQos()
    return ratios or MemoryQos()
