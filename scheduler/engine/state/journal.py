"""The undo journal, which lets the engine try placements and evictions and take them back."""

from collections.abc import Callable
from typing import Any, Self


class Journal:
    def __init__(self) -> None:
        self.undos: list[Callable[[], None]] = []
        self.open_trials = 0
        self._orders: dict[int, tuple[dict[str, Any], list[str]]] = {}

    def on_undo(self, undo: Callable[[], None]) -> None:
        """Have the open trial, if there is one, call `undo` when it is rolled back."""
        if self.open_trials:
            self.undos.append(undo)

    def keep_order(self, pods: dict[str, Any]) -> None:
        """Call this before removing one of these pods. Undoing that would put it last.

        Their order breaks ties between victims, so it is restored when the outermost trial ends.
        """
        if self.open_trials and len(pods) > 1 and id(pods) not in self._orders:
            self._orders[id(pods)] = pods, list(pods)

    def close(self) -> None:
        """The outermost trial has ended."""
        self.undos.clear()
        while self._orders:
            pods, order = self._orders.popitem()[1]
            ordered = {uid: pods[uid] for uid in order if uid in pods} | pods
            pods.clear()
            pods.update(ordered)


class Trial:
    """`with cluster.trial() as trial:` undoes all that is done inside, unless `keep` is called.

    Trials nest: what an inner one keeps is still undone with the outer one.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._mark = len(journal.undos)
        self._kept = False

    def keep(self) -> None:
        self._kept = True

    def __enter__(self) -> Self:
        self._journal.open_trials += 1
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        journal = self._journal
        journal.open_trials -= 1
        if error or not self._kept:
            while len(journal.undos) > self._mark:
                journal.undos.pop()()
        if not journal.open_trials:
            journal.close()
