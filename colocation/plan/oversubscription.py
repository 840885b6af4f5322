"""How much of what online pods leave idle is offered to offline ones."""

from collections import deque
from collections.abc import Collection

from colocation.plan.usage import Usage
from pyroclast.api.quantity import Amounts

_SAMPLES = 10
_ALWAYS_EVERY = 6


class Estimate:
    """The mean of the last samples, of which each weighs twice the one before."""

    def __init__(self, ratio: int) -> None:
        self._ratio = ratio
        self._samples: deque[Amounts] = deque(maxlen=_SAMPLES)
        self._count = 0

    def add(self, usage: Usage) -> None:
        idle = {name: max(0, usage.allocatable[name] - used) for name, used in usage.online.items()}
        self._samples.append({name: value * self._ratio // 100 for name, value in idle.items()})
        self._count += 1

    def offer(self, types: Collection[str]) -> Amounts:
        """Of `cpu` and `memory`. It needs a sample."""
        weights = 2 ** len(self._samples) - 1
        return {
            name: sum(each[name] << at for at, each in enumerate(self._samples)) // weights
            if name in types
            else 0
            for name in ("cpu", "memory")
        }

    def worth_writing(self, offer: Amounts, reported: Amounts) -> bool:
        """Small changes wait for every sixth sample."""
        if offer.keys() != reported.keys() or self._count % _ALWAYS_EVERY == 0:
            return offer != reported
        return any(abs(offer[name] - old) * 10 > old for name, old in reported.items())
