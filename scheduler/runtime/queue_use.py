"""What counts against queues' GPU quotas and per-user limits, in the units that set them."""

import heapq

from pyroclast.api import policy
from pyroclast.api.meta import Json
from pyroclast.api.quantity import Amounts
from pyroclast.api.queue import Use
from pyroclast.api.wording import ONE_GPU, WHOLE_GPUS
from scheduler.engine.state.accounts import EVERYBODY, PER_USER_UNITS, Account, quota_resource
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

_USERS_OF_A_QUEUE = 20
_USERS_IN_ALL = 500
_LONGEST_NAME = 256


class QueueUse:
    """The engine counts whole GPUs only where they are limited, so the others are counted here."""

    def __init__(self) -> None:
        self._counted: dict[str, dict[PodGroupInfo, tuple[Amounts, int]]] = {}
        """By queue and group, its whole GPUs, and the charge that it had then."""

    def of(self, cluster: Cluster, queue: QueueNode) -> Use | None:
        """Terminating pods count until they are gone, as they do against the limits."""
        gpus = {name: _gpus(value) for name, value in by_model(queue).items()}
        in_all = sum(self._in_own_groups(cluster, each) for each in queue.subtree())
        if in_all or gpus or policy.GPUS in queue.policy.per_user:
            gpus[policy.GPUS] = _gpus(in_all)
        users = [_figures(account) for account in _users(cluster, queue)]
        most = {key: max((each[key] for each in users), default=0) for key in queue.policy.per_user}
        if len(self._counted) > len(cluster.queues.by_name):
            self._counted = {n: v for n, v in self._counted.items() if n in cluster.queues.by_name}
        return Use(gpus, most) if gpus or most else None

    def _in_own_groups(self, cluster: Cluster, queue: QueueNode) -> int:
        known, counted = self._counted.get(queue.name, {}), {}
        for group in queue.running:
            if (entry := known.get(group)) is None or entry[0] is not group.charge:
                entry = group.charge, _whole_gpus(cluster, group)
            counted[group] = entry
        self._counted[queue.name] = counted
        return sum(value for _, value in counted.values())


def by_model(queue: QueueNode) -> Amounts:
    """For each entry of its GPU quota, the millionths of GPUs that count against it."""
    return {name: queue.charged.get(quota_resource(name), 0) for name in queue.policy.gpu_quota}


def as_patch(use: Use | None, stored: Use | None) -> Json | None:
    """A merge patch keeps the keys that it does not name, so the old ones are set to null."""
    if use is None:
        return None
    old = stored or Use()
    return {
        "gpus": dict.fromkeys(old.gpus) | use.gpus,
        "mostByOneUser": dict.fromkeys(old.most_by_one_user) | use.most_by_one_user,
    }


def largest_users(cluster: Cluster) -> dict[str, dict[str, dict[str, float]]]:
    """By queue, the users who are nearest to one of its limits, with what they have under each."""
    queues = sorted(cluster.queues.accounts.of_queue, key=lambda queue: queue.name)
    running = {queue.name: users for queue in queues if (users := _users(cluster, queue))}
    most = max(1, min(_USERS_OF_A_QUEUE, _USERS_IN_ALL // max(1, len(running))))
    return {
        name: {
            each.user[:_LONGEST_NAME]: _figures(each)
            for each in heapq.nsmallest(most, users, key=lambda a: (-_fullness(a), a.user))
        }
        for name, users in list(running.items())[:_USERS_IN_ALL]
    }


def _users(cluster: Cluster, queue: QueueNode) -> list[Account]:
    """Those that have pods on nodes."""
    accounts = cluster.queues.accounts.of_queue.get(queue, {}).values()
    return [each for each in accounts if each.user != EVERYBODY and each.charged.get("pods")]


def _figures(account: Account) -> dict[str, float]:
    units = ((key, *PER_USER_UNITS[key]) for key in account.queue.policy.per_user)
    return {key: round(account.charged.get(name, 0) / unit, 4) for key, name, unit in units}


def _fullness(account: Account) -> float:
    limits = account.limits.items()
    return max((account.charged.get(name, 0) / (limit or 1) for name, limit in limits), default=0)


def _whole_gpus(cluster: Cluster, group: PodGroupInfo) -> int:
    if group.gpu_models is not None:
        return group.used.get(WHOLE_GPUS, 0)
    members = group.placed.values()
    shapes = set(filter(cluster.whole_gpus.may_get_gpus, {member.shape for member in members}))
    charges = (cluster.gpu_charge(m, m.row, m.devices()) for m in members if m.shape in shapes)
    return sum(each.get(WHOLE_GPUS, 0) for each in charges)


def _gpus(millionths: int) -> float:
    return round(millionths / ONE_GPU, 4)
