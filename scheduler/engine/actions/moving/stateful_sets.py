"""A StatefulSet by default creates a pod only once all those with lower numbers are ready."""

from scheduler.engine.actions.moving.budget import owner_of
from scheduler.engine.state.work import PodGroupInfo, PodInfo


def waits_for_an_earlier_pod(pod: str, owner: str, group: PodGroupInfo | None) -> bool:
    """`pod` is a key. The default policy is assumed, since a pod does not show its set's."""
    if group is None or "/StatefulSet/" not in owner:
        return False
    siblings = (each for each in group.members.values() if owner_of(each) == owner)
    return any(_number(each.pod.key) < _number(pod) and not _is_ready(each) for each in siblings)


def _number(key: str) -> int:
    suffix = key.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


def _is_ready(member: PodInfo) -> bool:
    ready = member.pod.condition("Ready")
    return bool(ready and ready.status == "True") and not member.leaving
