"""Fair share over time: the queue that has lately used the least for its weight goes first.

A queue's usage is a moving average of its allocation, in which the past fades by half every
half-life. Between two changes of allocation the average follows a known curve, so nothing need
be sampled, or stored, while allocations stand still.
"""

import math

import msgspec

from pyroclast.api.meta import Json
from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode, is_requested
from scheduler.engine.state.work import Rank
from scheduler.plugins.division import dominant_share


class Account(msgspec.Struct, frozen=True):
    """The average at one moment, and the queue's allocation ever since."""

    at: float = 0
    average: dict[str, float] = {}
    holding: Amounts = {}

    def usage(self, now: float, half_life: float) -> dict[str, float]:
        kept = math.exp2(-max(0, now - self.at) / half_life)
        return {
            name: self.average.get(name, 0) * kept + self.holding.get(name, 0) * (1 - kept)
            for name in self.average | self.holding
        }


_UNUSED = Account()


class FairShare(Plugin):
    """Serves first the queue that has recently used the least for its weight.

    List it before the plugin that sets shares. Queues within their share still go before those that
    would borrow. To go by past use alone, list no plugin that sets shares.

    Arguments:
        fairshare.halfLife: The time after which past use counts half.
        fairshare.writeEvery: The least time between two writes of the history to
            `volcano-scheduler-state`. A restart loses at most this much.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._half_life = arguments.duration("fairshare.halfLife", 24 * 3600)
        self._write_every = arguments.duration("fairshare.writeEvery", 10)
        self._accounts: dict[str, Account] = {}
        self._charges: dict[str, Amounts] = {}
        self._unwritten = False
        self._next_write = 0.0

    def rank_queue(self, queue: QueueNode) -> Rank:
        """By past usage for each unit of weight; ties go to the queue that uses less now."""
        usage = self._accounts.get(queue.name, _UNUSED).usage(self.cluster.now, self._half_life)
        capacity = self.cluster.capacity_with_gpus()
        return tuple(dominant_share(of, capacity) / queue.weight for of in (usage, queue.taken()))

    def record(self) -> Json | None:
        """Called between steps, when the queues' totals include no tentative placements."""
        queues = self.cluster.queues
        for name, queue in queues.by_name.items():
            if queue is not queues.root and queue.charged != self._charges.get(name):
                self._charges[name] = dict(queue.charged)
                self._update_account(name, queue.charged)
        if not self._unwritten:
            return None
        if self.cluster.now < self._next_write:
            self.cluster.step_at(self._next_write)
            return None
        self._unwritten, self._next_write = False, self.cluster.now + self._write_every
        self._accounts = {n: each for n, each in self._accounts.items() if n in queues.by_name}
        self._charges = {n: each for n, each in self._charges.items() if n in queues.by_name}
        record: Json = msgspec.to_builtins(self._accounts)
        return record

    def recall(self, record: Json) -> None:
        """A damaged entry costs only its own queue's history."""
        for name, entry in record.items():
            try:
                account = msgspec.convert(entry, Account)
            except msgspec.ValidationError:
                continue
            numbers = (account.at, *account.average.values(), *account.holding.values())
            if name in self.cluster.queues.by_name and all(0 <= each < 1e30 for each in numbers):
                self._accounts[name] = account

    def _update_account(self, name: str, charged: Amounts) -> None:
        capacity = self.cluster.capacity_with_gpus()
        holding = {
            r: value
            for r, value in charged.items()
            if value > 0 and r != "pods" and (is_requested(r) or r in capacity)
        }
        account, now = self._accounts.get(name, _UNUSED), self.cluster.now
        if holding != account.holding:
            self._accounts[name] = Account(now, account.usage(now, self._half_life), holding)
            self._unwritten = True
