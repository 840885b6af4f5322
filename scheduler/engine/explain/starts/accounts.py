"""GPU quotas and per-user limits in the forecast: what is left of each, and what jobs need."""

import math
from collections.abc import Sequence

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.gpu_needs import Needs
from scheduler.engine.state.accounts import Account, users_account
from scheduler.engine.state.work import PodGroupInfo

Charges = tuple[tuple[int, int], ...]
"""Amounts, each after the number of the limit that it counts against."""


class AccountReader:
    """Number 0 is no limit."""

    def __init__(self) -> None:
        self.limits = [math.inf]
        self._numbers: dict[tuple[Account, str], int] = {}
        self._unsure: set[Account] = set()

    def charges(self, group: PodGroupInfo, amounts: Amounts) -> Charges:
        found = []
        for account in group.accounts:
            for resource, limit in account.limits.items():
                if value := amounts.get(resource):
                    if (account, resource) not in self._numbers:
                        self._numbers[account, resource] = len(self.limits)
                        self.limits.append(limit)
                    found.append((self._numbers[account, resource], value))
        return tuple(found)

    def note_waiting(self, group: PodGroupInfo, needs: Needs) -> None:
        """The forecast does not choose GPUs, and knows of no passing in a `fifo` queue."""
        if group.queue and group.queue.fifo and users_account(group):
            self._unsure.update(group.accounts)
        for need, _ in needs:
            for option in need.options:
                most = option.whole_pod if option.type.instances else option.most
                varies = {r for r in option.resources if need.least.get(r) != most}
                self._unsure.update(a for a in group.accounts if not varies.isdisjoint(a.limits))

    def is_unsure(self, group: PodGroupInfo) -> bool:
        """Whether it is not known how much will be left for the group under one of its limits."""
        return not self._unsure.isdisjoint(group.accounts)


class JobCharges:
    """Those of all waiting jobs as arrays, padded with nothing under no limit."""

    def __init__(self, charges: Sequence[Charges]) -> None:
        width = max(map(len, charges), default=0)
        padded = [[*each, *[(0, 0)] * (width - len(each))] for each in charges]
        self._pairs: Ints = np.array(padded, np.int64).reshape(len(charges), width, 2)

    def within(self, left: Scores, jobs: Ints) -> Mask:
        pairs = self._pairs[jobs]
        return np.asarray((pairs[..., 1] <= left[pairs[..., 0]]).all(axis=1))


def give_back(left: Scores, charges: Charges, sign: int) -> None:
    for number, value in charges:
        left[number] += sign * value
