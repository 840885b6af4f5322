"""A check of placements that trusts neither the engine's ledger nor its reading of requests."""

from collections import Counter

from benchmarks.report import BenchmarkError
from pyroclast.api import names
from pyroclast.api.pod import Pod


class CardAudit:
    """Adds up what the pods' annotations say, as a device plugin would read them."""

    def __init__(self, card_memory: int) -> None:
        self.used: Counter[str] = Counter()
        self._card_memory = card_memory

    def start(self, pod: Pod, cards: int, memory: int) -> None:
        """Raises unless the pod has `memory` on each of `cards` cards that have it to give."""
        given = _slices(pod)
        if list(given.values()) != [memory] * cards:
            raise BenchmarkError(
                f"pod {pod.metadata.name} asked for {memory} on {cards} cards, and got {given}"
            )
        self.used.update(given)
        for card in given:
            if self.used[card] > self._card_memory:
                raise BenchmarkError(
                    f"pod {pod.metadata.name} overcommits card {card}: "
                    f"{self.used[card]} of {self._card_memory}"
                )

    def end(self, pod: Pod) -> None:
        self.used.subtract(_slices(pod))


def _slices(pod: Pod) -> dict[str, int]:
    text = pod.metadata.annotations.get(names.VGPU_ASSIGNED, "")
    entries = (entry.split(",") for entry in text.replace(";", ":").split(":") if entry)
    return {card: int(memory) for card, _, memory, _ in entries}
