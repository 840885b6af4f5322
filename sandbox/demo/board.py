"""Where the backlog stands at one moment, and how that is shown."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pyroclast.api.job import FINISHED_PHASES, Job, JobPhase
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import GroupPhase, PodGroup, Verdict
from sandbox.demo.cards import Card, memory_in_use

_COLOURS = {"Pending": "yellow", "Inqueue": "cyan", "Running": "green", "Completed": "blue"}
_MOST_NODES = 8
_MOST_CARDS = 8


@dataclass(frozen=True)
class Board:
    phases: dict[str, str]
    """Each Job's PodGroup's phase, or the Job's own once it has finished."""
    reasons: dict[str, str]
    """What the scheduler says of each Job that waits."""
    cards: Sequence[Card]
    used: Counter[str]

    @classmethod
    def of(
        cls, jobs: list[Job], groups: list[PodGroup], pods: list[Pod], cards: Sequence[Card]
    ) -> "Board":
        by_name = {group.metadata.name: group for group in groups}
        phases, reasons = {}, {}
        for job in jobs:
            name, group = job.metadata.name, by_name.get(job.group_name, PodGroup())
            phases[name] = _phase(job, group)
            if waiting := group.verdict(Verdict.UNSCHEDULABLE):
                reasons[name] = waiting.message
        return cls(phases, reasons, cards, memory_in_use(pods))

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(_COLOURS, 0) | Counter(self.phases.values())

    @property
    def card_use(self) -> float:
        total = sum(card.memory for card in self.cards)
        return sum(self.used[card.id] for card in self.cards) / total if total else 0

    def line(self, elapsed: float) -> str:
        """For a log or a pipe."""
        counts = "  ".join(f"{phase} {count:2}" for phase, count in self.counts.items())
        use = f"  GPU memory {self.card_use:4.0%}" if self.cards else ""
        return f"{elapsed:4.0f} s  {counts}{use}"

    def picture(self, elapsed: float) -> RenderableType:
        """For a terminal."""
        phases = Table.grid(padding=(0, 1))
        for phase, count in self.counts.items():
            bar = _bar(count, len(self.phases), 48, _COLOURS.get(phase, "red"))
            phases.add_row(Text(phase), f"{count:3}", bar)
        parts: list[RenderableType] = [Text(f"\nJobs after {elapsed:.0f} s", "bold"), phases]
        if self.cards:
            parts += [Text(f"\nCard memory in use: {self.card_use:.0%}", "bold"), self._card_grid()]
        return Group(*parts)

    def _card_grid(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        by_node = itertools.groupby(self.cards, lambda card: card.node)
        for node, cards in itertools.islice(by_node, _MOST_NODES):
            cells: list[RenderableType] = []
            for card in itertools.islice(cards, _MOST_CARDS):
                used = self.used[card.id]
                cells += [_bar(used, card.memory, 8, "magenta"), f"{used / card.memory:4.0%}"]
            grid.add_row(Text(node), *cells)
        return grid


def _phase(job: Job, group: PodGroup) -> str:
    if job.phase in FINISHED_PHASES:
        return job.phase
    if job.phase == JobPhase.COMPLETING or group.phase in (
        GroupPhase.COMPLETED,
        GroupPhase.UNKNOWN,
    ):
        return GroupPhase.RUNNING
    return group.phase


def _bar(part: int, whole: int, width: int, colour: str) -> ProgressBar:
    return ProgressBar(max(whole, 1), part, width, complete_style=colour, finished_style=colour)
