"""The objects that a pending reason speaks of, and what it calls them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from pyroclast.api import wording

MOST_NAMED = 5
"""A reason names at most so many objects of a list."""


class Ref(Struct, frozen=True, omit_defaults=True):
    """An object as the reader may know it. One of another namespace has no name."""

    kind: str
    """`Job`, `PodGroup`, `Pod`, `Node`, `Queue`, `Taint` and so on."""
    name: str = ""
    queue: str = ""
    """The queue of work that has no name."""
    node: str = ""
    """Where it runs, if it is in the way there."""


class Purpose(StrEnum):
    """What resources are reserved for."""

    STARVATION = "Starvation"
    EVICTION = "Eviction"
    REPAIR = "Repair"
    LATER_STAGE = "LaterStage"
    MOVES = "Moves"
    MOVED_POD = "MovedPod"
    OTHER = "Other"
    """It stands for all the holders that are not named."""


class Holder(Struct, frozen=True):
    """The owner of a reservation."""

    work: Ref
    purpose: Purpose


_LOWER_CASE = frozenset({"Pod", "Node", "Queue", "Taint"})
_HOLDERS = {
    Purpose.STARVATION: "{}, which has waited a long time",
    Purpose.EVICTION: "{}, which has evicted pods so that it can start",
    Purpose.REPAIR: "{}, which is replacing a lost pod",
    Purpose.LATER_STAGE: "{}, which has a later stage to start",
    Purpose.MOVES: "{}, which will start once pods have been moved",
    Purpose.MOVED_POD: "the replacement of {}, which is being moved",
    Purpose.OTHER: "other work",
}


def named(refs: Iterable[Ref], *, more: bool = False) -> str:
    """As `Jobs a and b`, or `pod c and 2 pods of other namespaces on node d`."""
    by_node: dict[str, list[Ref]] = {}
    for ref in refs:
        by_node.setdefault(ref.node, []).append(ref)
    if list(by_node) == [""]:
        return _on_one_node(by_node[""], more=more)
    parts = [
        _on_one_node(here, more=False) + (f" on node {node}" if node else "")
        for node, here in by_node.items()
    ]
    return wording.listed([*parts, *(["others"] if more else [])], ", and ")


def held_for(holders: Sequence[Holder]) -> str:
    """As `Job a, which has waited a long time; and for a job in queue b, which ...`."""
    return "; and for ".join(_HOLDERS[h.purpose].format(named([h.work])) for h in holders)


def _on_one_node(refs: list[Ref], *, more: bool) -> str:
    names: dict[str, list[str]] = {}
    unnamed: Counter[tuple[str, str]] = Counter()
    for ref in refs:
        if ref.name:
            names.setdefault(ref.kind, []).append(ref.name)
        else:
            unnamed["pod" if ref.kind == "Pod" else "job", ref.queue] += 1
    parts = []
    for kind, (first, *others) in names.items():
        word = kind.lower() if kind in _LOWER_CASE else kind
        parts += [f"{word}{'s' if others else ''} {first}", *others]
    for (word, queue), number in unnamed.items():
        whose = "of another namespace" if number == 1 else "of other namespaces"
        some = f"a {word}" if number == 1 else f"{number} {word}s"
        parts.append(f"{some} {f'in queue {queue}' if queue else whose}")
    return wording.listed([*parts, *(["others"] if more else [])])
