"""What counts against queues' GPU quotas and per-user limits.

A group is charged to one account for each GPU quota on its queue's path, and to one of its user's
for each queue on that path that has per-user limits. Without such limits there are no accounts.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pyroclast.api import policy
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.wording import ONE_GPU, RUNNING_JOBS, WHOLE_GPUS, gpus_of_model

if TYPE_CHECKING:
    from scheduler.engine.state.queues import QueueNode
    from scheduler.engine.state.work import PodGroupInfo

PER_USER_UNITS = {
    policy.GPUS: (WHOLE_GPUS, ONE_GPU),
    policy.RUNNING: (RUNNING_JOBS, 1),
    "cpu": ("cpu", 1000),
    "memory": ("memory", 1),
}
"""For each per-user limit, its resource, and how much of that resource its 1 stands for."""
EVERYBODY = ""
"""The user of an account that holds a queue's GPU quota."""

_TOTALS = ("charged", "expected")


@dataclass(eq=False, slots=True)
class Account:
    queue: QueueNode
    user: str
    limits: Amounts
    charged: Amounts = field(default_factory=dict)
    expected: Amounts = field(default_factory=dict)
    """What groups that were just admitted will ask for once their pods exist."""
    held: Amounts = field(default_factory=dict)
    """What reservations keep."""
    groups: int = 0

    def taken(self, resource: str, *, expecting: bool = False) -> int:
        taken = self.charged.get(resource, 0) + self.held.get(resource, 0)
        return taken + self.expected.get(resource, 0) if expecting else taken


class Accounts:
    def __init__(self) -> None:
        self.of_queue: dict[QueueNode, dict[str, Account]] = {}
        """By user, the accounts that some group is charged to."""
        self._followers: list[dict[Account, None]] = []

    def follow(self) -> dict[Account, None]:
        """A set to which each account is added when it changes. Its reader empties it."""
        self._followers.append({})
        return self._followers[-1]

    def touch(self, account: Account) -> None:
        for changed in self._followers:
            changed[account] = None

    def post(self, group: PodGroupInfo, which: str, change: Amounts) -> None:
        for account in group.accounts if which in _TOTALS else ():
            add_amounts(getattr(account, which), change)
            self.touch(account)

    def link(self, group: PodGroupInfo) -> None:
        """Charge the group to the accounts that its queue and its user now call for."""
        path = group.queue.path if group.queue else []
        owners = [(queue, group.user) for queue in path if queue.policy.per_user]
        owners += [(queue, EVERYBODY) for queue in path if queue.policy.gpu_quota]
        if owners == [(each.queue, each.user) for each in group.accounts]:
            return
        old, group.accounts = group.accounts, tuple(self._open(*each) for each in owners)
        for sign, accounts in ((1, group.accounts), (-1, old)):
            for account in accounts:
                account.groups += sign
                for which in _TOTALS:
                    add_amounts(getattr(account, which), group.posted.get(which, {}), sign)
                self.touch(account)
                if not account.groups:
                    self._close(account)

    def read_limits(self, queue: QueueNode) -> None:
        """The queue's policy may have changed."""
        for account in self.of_queue.get(queue, {}).values():
            if (limits := _limits(queue, account.user)) != account.limits:
                account.limits = limits
                self.touch(account)

    def _open(self, queue: QueueNode, user: str) -> Account:
        accounts = self.of_queue.setdefault(queue, {})
        if user not in accounts:
            accounts[user] = Account(queue, user, _limits(queue, user))
        return accounts[user]

    def _close(self, account: Account) -> None:
        del self.of_queue[account.queue][account.user]
        if not self.of_queue[account.queue]:
            del self.of_queue[account.queue]


def users_account(group: PodGroupInfo) -> Account | None:
    """Its user's, in the nearest queue that has per-user limits."""
    return group.accounts[0] if group.accounts and group.accounts[0].user else None


def limited_models(path: list[QueueNode]) -> tuple[str, ...] | None:
    """The GPU models that these queues' quotas name. None if they do not limit GPUs at all."""
    names = [name for queue in path for name in queue.policy.gpu_quota]
    if not names and not any(policy.GPUS in queue.policy.per_user for queue in path):
        return None
    return tuple(sorted({*names} - {policy.GPUS}))


def quota_resource(name: str) -> str:
    """What an entry of a GPU quota limits."""
    return WHOLE_GPUS if name == policy.GPUS else gpus_of_model(name)


def _limits(queue: QueueNode, user: str) -> Amounts:
    if user == EVERYBODY:
        quota = queue.policy.gpu_quota.items()
        return {quota_resource(name): math.floor(value * ONE_GPU) for name, value in quota}
    units = ((*PER_USER_UNITS[key], value) for key, value in queue.policy.per_user.items())
    return {resource: math.floor(value * unit) for resource, unit, value in units}
